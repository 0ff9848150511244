//! `#[derive(Key, FromKey)]`. Apps get both from `slotwise`, with its feature `derive`.
#![forbid(unsafe_code)]

mod bounds;
mod from_key;
mod key;
mod layout;

use proc_macro::TokenStream;
use syn::{DeriveInput, parse_macro_input};

use layout::Layout;

/// Makes a struct or an enum a key. It needs the feature `derive`.
#[proc_macro_derive(Key, attributes(key))]
pub fn derive_key(input: TokenStream) -> TokenStream {
    derive(input, key::expand)
}

/// Reads back what `#[derive(Key)]` writes, by the same attributes. It needs the feature `derive`.
///
/// Every field must be `FromKey`, so it must own its data.
#[proc_macro_derive(FromKey, attributes(key))]
pub fn derive_from_key(input: TokenStream) -> TokenStream {
    derive(input, from_key::expand)
}

fn derive(input: TokenStream, expand: fn(&Layout<'_>) -> proc_macro2::TokenStream) -> TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    Layout::of(&input).map_or_else(syn::Error::into_compile_error, |layout| expand(&layout)).into()
}
