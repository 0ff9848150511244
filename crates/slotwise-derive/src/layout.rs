//! Reads a type and its `#[key]` attributes into the layout of its keys, and refuses misuse.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{
    Attribute, Data, DeriveInput, Error, Fields, LitStr, Member, Path, Result, Token, Type,
    ext::IdentExt, meta::ParseNestedMeta, parse_quote,
};

pub struct Layout<'a> {
    pub input: &'a DeriveInput,
    /// The path of the `slotwise` crate.
    pub slotwise: Path,
    pub prefix: Option<String>,
    /// A struct has one variant, with no name.
    pub variants: Vec<Variant<'a>>,
}

pub struct Variant<'a> {
    /// `Self` or `Self::Variant`.
    pub path: TokenStream,
    /// Its name in the key.
    pub name: Option<String>,
    pub fields: Vec<Field<'a>>,
}

pub struct Field<'a> {
    pub member: Member,
    pub ty: &'a Type,
    pub is_tag: bool,
}

impl<'a> Layout<'a> {
    pub fn of(input: &'a DeriveInput) -> Result<Self> {
        let (mut prefix, mut slotwise) = (None, None);
        for_each_option(&input.attrs, |option| {
            if option.path.is_ident("prefix") {
                set_once(&mut prefix, prefix_of(&option)?, &option)
            } else if option.path.is_ident("crate") {
                let path = option.value().and_then(Path::parse_mod_style);
                let path =
                    path.map_err(|_| option.error("write `#[key(crate = path::to::slotwise)]`"));
                set_once(&mut slotwise, path?, &option)
            } else {
                Err(misplaced(&option))
            }
        })?;
        let variants = match &input.data {
            Data::Struct(data) => {
                vec![Variant { path: quote!(Self), name: None, fields: fields_of(&data.fields)? }]
            }
            Data::Enum(data) => variants_of(data.variants.iter())?,
            Data::Union(data) => {
                let message = "a union cannot be a derived key: write an enum, or `impl Key`";
                return Err(Error::new_spanned(data.union_token, message));
            }
        };
        let slotwise = slotwise.unwrap_or_else(|| parse_quote!(::slotwise));
        Ok(Self { input, slotwise, prefix, variants })
    }
}

fn variants_of<'a>(declared: impl Iterator<Item = &'a syn::Variant>) -> Result<Vec<Variant<'a>>> {
    let mut variants: Vec<Variant<'_>> = Vec::new();
    for syn::Variant { attrs, ident, fields, .. } in declared {
        let mut name = None;
        for_each_option(attrs, |option| {
            if !option.path.is_ident("rename") {
                return Err(misplaced(&option));
            }
            set_once(&mut name, text_of(&option, "rename", "%:{}")?, &option)
        })?;
        let name = name.unwrap_or_else(|| ident.unraw().to_string());
        if variants.iter().any(|other| other.name.as_ref() == Some(&name)) {
            let message = format!(
                "two variants are named `{name}` in keys: write another `#[key(rename = \"name\")]`"
            );
            return Err(Error::new_spanned(ident, message));
        }
        let fields = fields_of(fields)?;
        variants.push(Variant { path: quote!(Self::#ident), name: Some(name), fields });
    }
    Ok(variants)
}

fn fields_of(declared: &Fields) -> Result<Vec<Field<'_>>> {
    let mut has_tag = false;
    let fields = declared.iter().zip(declared.members()).map(|(field, member)| {
        let mut is_tag = false;
        for_each_option(&field.attrs, |option| {
            if !option.path.is_ident("tag") {
                Err(misplaced(&option))
            } else if !option.input.is_empty() && !option.input.peek(Token![,]) {
                Err(option.error("the field's value is the tag: write `#[key(tag)]` alone"))
            } else if has_tag {
                Err(option.error(
                    "a key has one hash tag: write `#[key(tag)]` on one field, which may be a tuple",
                ))
            } else {
                (is_tag, has_tag) = (true, true);
                Ok(())
            }
        })?;
        Ok(Field { member, ty: &field.ty, is_tag })
    });
    fields.collect()
}

fn for_each_option(
    attributes: &[Attribute],
    mut read: impl FnMut(ParseNestedMeta<'_>) -> Result<()>,
) -> Result<()> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("key")).try_for_each(
        |attribute| match attribute.meta.require_list() {
            Ok(_) => attribute.parse_nested_meta(&mut read),
            Err(_) => Err(Error::new_spanned(attribute, OPTIONS)),
        },
    )
}

const OPTIONS: &str = "write `#[key(prefix = \"name\")]` on the type, \
    `#[key(rename = \"name\")]` on a variant, or `#[key(tag)]` on a field";

fn misplaced(option: &ParseNestedMeta<'_>) -> Error {
    if option.path.is_ident("skip") {
        option.error(
            "no field can be skipped, or different values would share an entry: \
             write a key type without this field",
        )
    } else {
        option.error(format!("this is not an option here: {OPTIONS}"))
    }
}

fn set_once<T>(place: &mut Option<T>, value: T, option: &ParseNestedMeta<'_>) -> Result<()> {
    match place.replace(value) {
        None => Ok(()),
        Some(_) => Err(option.error("this option is given twice: write it once")),
    }
}

fn prefix_of(option: &ParseNestedMeta<'_>) -> Result<String> {
    let prefix = text_of(option, "prefix", "%{}")?;
    if prefix.ends_with(':') {
        return Err(option.error("a `:` is added after the prefix: write it without one"));
    }
    Ok(prefix)
}

/// The text of `name = "text"`. It goes into keys unescaped, so it may hold none of `reserved`.
fn text_of(option: &ParseNestedMeta<'_>, name: &str, reserved: &str) -> Result<String> {
    let literal = option.value().and_then(|value| value.parse::<LitStr>());
    let text = literal.ok().map(|literal| literal.value()).filter(|text| !text.is_empty());
    let text = text.ok_or_else(|| option.error(format!("write `#[key({name} = \"name\")]`")))?;
    match text.chars().find(|&it| reserved.contains(it)) {
        None => Ok(text),
        Some('{' | '}') => Err(option.error(
            "braces would make a hash tag: remove them, and write `#[key(tag)]` on a field",
        )),
        Some(other) => {
            Err(option.error(format!("`{other}` has a meaning in keys: write a name without it")))
        }
    }
}

#[test]
fn misuse_is_told_what_to_write() {
    for (source, advice) in [
        ("union U { a: u8 }", "write an enum"),
        ("#[key(tag)] struct S(u8);", "`#[key(tag)]` on a field"),
        ("#[key = \"s\"] struct S;", "`#[key(prefix = \"name\")]` on the type"),
        ("#[key(prefix)] struct S;", "write `#[key(prefix = \"name\")]`"),
        ("#[key(prefix = s)] struct S;", "write `#[key(prefix = \"name\")]`"),
        ("#[key(prefix = \"\")] struct S;", "write `#[key(prefix = \"name\")]`"),
        ("#[key(prefix = \"s:\")] struct S;", "write it without one"),
        ("#[key(prefix = \"{s}\")] struct S;", "write `#[key(tag)]` on a field"),
        ("#[key(prefix = \"5%\")] struct S;", "`%` has a meaning"),
        ("#[key(prefix = \"a\")] #[key(prefix = \"b\")] struct S;", "write it once"),
        ("#[key(crate = \"s\")] struct S;", "write `#[key(crate = path::to::slotwise)]`"),
        ("struct S(#[key] u8);", "`#[key(tag)]` on a field"),
        ("struct S(#[key(tga)] u8);", "`#[key(tag)]` on a field"),
        ("struct S(#[key(tag = true)] u8);", "write `#[key(tag)]` alone"),
        ("struct S(#[key(tag)] u8, #[key(tag)] u8);", "on one field, which may be a tuple"),
        ("struct S(#[key(skip)] u8);", "write a key type without this field"),
        ("enum E { #[key(prefix = \"a\")] A }", "`#[key(rename = \"name\")]` on a variant"),
        ("enum E { #[key(rename = \"a:b\")] A }", "`:` has a meaning"),
        ("enum E { #[key(rename = \"B\")] A, B }", "two variants are named `B`"),
    ] {
        let input = syn::parse_str(source).unwrap();
        let message = Layout::of(&input).err().expect(source).to_string();
        assert!(message.contains(advice), "{source}: {message}");
    }
}
