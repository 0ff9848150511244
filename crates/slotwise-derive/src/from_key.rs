//! Writes `impl FromKey`.

use proc_macro2::{Literal, TokenStream};
use quote::{ToTokens, quote};

use crate::{
    bounds::impl_header,
    layout::{Field, Layout, Variant},
};

pub fn expand(layout: &Layout<'_>) -> TokenStream {
    let Layout { input, slotwise, prefix, variants } = layout;
    let header = impl_header(layout, &quote!(#slotwise::FromKey));
    let reader = quote!(#slotwise::__derive::FieldReader);
    let type_name = input.ident.to_string();
    let start = match (prefix, &variants[..]) {
        (Some(prefix), _) => quote!(__fields.prefix(#prefix)?;),
        // An empty key reads as one empty field.
        (None, [Variant { name: None, fields, .. }]) if fields.is_empty() => {
            quote!(__fields.field::<()>("0")?;)
        }
        (None, _) => quote!(),
    };
    let value = match &variants[..] {
        [only @ Variant { name: None, .. }] => construct(only),
        _ => {
            let names = variants.iter().flat_map(|variant| &variant.name);
            let names = names.map(|name| Literal::byte_string(name.as_bytes()));
            let values = variants.iter().map(construct);
            quote! {
                match __fields.variant()? {
                    #(#names => #values,)*
                    __name => ::core::result::Result::Err(#reader::unknown_variant(__name)),
                }
            }
        }
    };
    quote! {
        #header {
            fn from_key(__key: &[::core::primitive::u8]) -> #slotwise::Result<Self> {
                #reader::read(__key, #type_name, |__fields| { #start #value })
            }
        }
    }
}

fn construct(Variant { path, fields, .. }: &Variant<'_>) -> TokenStream {
    let fields = fields.iter().map(|Field { member, ty, is_tag }| {
        let name = member.to_token_stream().to_string();
        let read = if *is_tag { quote!(tag) } else { quote!(field) };
        // Naming the type makes an error point at the field.
        quote!(#member: __fields.#read::<#ty>(#name)?)
    });
    quote!(::core::result::Result::Ok(#path { #(#fields),* }))
}
