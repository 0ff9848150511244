//! The `impl` line of a derived trait, with the bounds that a generic type needs.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Type, parse_quote};

use crate::layout::Layout;

/// Bounds the types of the fields, not the parameters, so that `Id<T>` needs nothing of its `T`.
pub fn impl_header(layout: &Layout<'_>, derived: &TokenStream) -> TokenStream {
    let name = &layout.input.ident;
    let mut generics = layout.input.generics.clone();
    let parameters: Vec<_> = generics.type_params().map(|it| it.ident.clone()).collect();
    let predicates = &mut generics.make_where_clause().predicates;
    for field in layout.variants.iter().flat_map(|variant| &variant.fields) {
        // Bounds on both `&'a T` and `&'b T` would be ambiguous.
        let mut ty = field.ty;
        while let Type::Reference(reference) = ty {
            ty = &reference.elem;
        }
        let words = identifiers(ty.to_token_stream());
        let used: Vec<_> = parameters.iter().filter(|it| words.contains(it)).collect();
        if words.iter().any(|word| word == name || word == "Self") {
            // A bound on a recursive field would depend on itself.
            for parameter in used {
                predicates.push(parse_quote!(#parameter: #derived));
            }
        } else if !used.is_empty() {
            predicates.push(parse_quote!(#ty: #derived));
        }
    }
    let (parameters, arguments, bounds) = generics.split_for_impl();
    quote!(#[automatically_derived] impl #parameters #derived for #name #arguments #bounds)
}

fn identifiers(tokens: TokenStream) -> Vec<Ident> {
    let within = |token| match token {
        TokenTree::Ident(word) => vec![word],
        TokenTree::Group(group) => identifiers(group.stream()),
        TokenTree::Punct(_) | TokenTree::Literal(_) => Vec::new(),
    };
    tokens.into_iter().flat_map(within).collect()
}
