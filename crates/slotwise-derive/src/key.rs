//! Writes `impl Key`.

use std::mem;

use proc_macro2::{Literal, TokenStream};
use quote::{format_ident, quote};

use crate::{
    bounds::impl_header,
    layout::{Layout, Variant},
};

pub fn expand(layout: &Layout<'_>) -> TokenStream {
    let slotwise = &layout.slotwise;
    let header = impl_header(layout, &quote!(#slotwise::Key));
    let arms = layout.variants.iter().map(|variant| arm(layout, variant));
    quote! {
        #header {
            #[inline]
            fn write_key(&self, __out: &mut #slotwise::KeyBuf) {
                match *self { #(#arms)* }
            }
        }
    }
}

/// The text between two fields is known here, so it is appended in one piece.
fn arm(Layout { slotwise, prefix, .. }: &Layout<'_>, variant: &Variant<'_>) -> TokenStream {
    let names: Vec<&str> = prefix.iter().chain(&variant.name).map(String::as_str).collect();
    let mut text = names.join(":");
    let (mut bindings, mut steps) = (Vec::new(), Vec::new());
    for (index, field) in variant.fields.iter().enumerate() {
        if index > 0 || !names.is_empty() {
            text.push(':');
        }
        let (open, push, close) =
            if field.is_tag { ("{", quote!(push_tag), "}") } else { ("", quote!(push_field), "") };
        steps.extend(append(&(mem::replace(&mut text, close.to_owned()) + open)));
        let (member, ty, binding) = (&field.member, field.ty, format_ident!("__field{index}"));
        bindings.push(quote!(#member: ref #binding));
        // Naming the type makes an error point at the field.
        steps.push(quote!(#slotwise::__derive::#push::<#ty>(__out, #binding);));
    }
    steps.extend(append(&text));
    let path = &variant.path;
    quote!(#path { #(#bindings),* } => { #(#steps)* })
}

fn append(text: &str) -> Option<TokenStream> {
    let literal = Literal::byte_string(text.as_bytes());
    (!text.is_empty()).then(|| quote!(__out.extend_from_slice(#literal);))
}
