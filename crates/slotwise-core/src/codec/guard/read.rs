//! Deserializing with capped depth, and with no allocation on the word of a length.

use std::{cell::Cell, fmt};

use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};

use super::{MAX_DEPTH, SPARE_ELEMENTS, TOO_DEEP};

/// Deserializes from `format`, whose input is `input_len` bytes long.
#[inline]
pub(in crate::codec) fn read<'de, V: Deserialize<'de>, D: Deserializer<'de>>(
    format: D,
    input_len: usize,
) -> Result<V, D::Error> {
    let elements = Cell::new(input_len + SPARE_ELEMENTS);
    V::deserialize(Limits { depth: MAX_DEPTH, elements: &elements, claimed: true }.over(format))
}

#[derive(Clone, Copy)]
struct Limits<'a> {
    /// The levels that may still be entered.
    depth: u16,
    /// The elements that may still be claimed. All collections of one value share it, so that
    /// nested ones cannot each claim the whole input.
    elements: &'a Cell<usize>,
    /// Whether the next collection's length comes from the input, and not from the type.
    claimed: bool,
}

/// Any of serde's reading roles, which hands the limits on to each role that it brings in.
struct Guarded<'a, T> {
    inner: T,
    limits: Limits<'a>,
}

impl<'a> Limits<'a> {
    #[inline]
    fn over<T>(self, inner: T) -> Guarded<'a, T> {
        Guarded { inner, limits: self }
    }

    #[inline]
    fn fixed_length(self) -> Self {
        Self { claimed: false, ..self }
    }

    #[inline]
    fn descend<E: Error>(self) -> Result<Self, E> {
        let depth = self.depth.checked_sub(1).ok_or_else(|| E::custom(TOO_DEEP))?;
        Ok(Self { depth, claimed: true, ..self })
    }

    #[inline]
    fn enter_collection<E: Error>(self, len: Option<usize>) -> Result<Self, E> {
        if let Some(len) = len.filter(|_| self.claimed) {
            self.elements.set(self.elements.get().checked_sub(len).ok_or_else(|| {
                E::custom(format_args!("it claims {len} elements, more than its bytes can hold"))
            })?);
        }
        self.descend()
    }
}

macro_rules! forward_deserialize {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(
            self,
            $($argument: $type,)*
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            self.inner.$method($($argument,)* self.limits.over(visitor))
        }
    )*};
}

macro_rules! forward_fixed_length {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(
            self,
            $($argument: $type,)*
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            self.inner.$method($($argument,)* self.limits.fixed_length().over(visitor))
        }
    )*};
}

type Name = &'static str;

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Guarded<'_, D> {
    type Error = D::Error;

    forward_deserialize! {
        deserialize_any() deserialize_ignored_any() deserialize_identifier()
        deserialize_bool() deserialize_char() deserialize_f32() deserialize_f64()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_str() deserialize_bytes() deserialize_option() deserialize_unit()
        deserialize_seq() deserialize_map()
        deserialize_unit_struct(name: Name) deserialize_newtype_struct(name: Name)
        deserialize_enum(name: Name, variants: &'static [Name])
    }

    forward_fixed_length! {
        deserialize_tuple(len: usize)
        deserialize_tuple_struct(name: Name, len: usize)
        deserialize_struct(name: Name, fields: &'static [Name])
    }

    // For the owned forms, bincode allocates the claimed length before it looks for the bytes.
    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.deserialize_str(visitor)
    }

    #[inline]
    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.deserialize_bytes(visitor)
    }

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }
}

macro_rules! forward_visit {
    ($($method:ident($($value:ident: $type:ty)?))*) => {$(
        #[inline]
        fn $method<E: Error>(self, $($value: $type)?) -> Result<Self::Value, E> {
            self.inner.$method($($value)?)
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Guarded<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    forward_visit! {
        visit_none() visit_unit() visit_bool(v: bool) visit_char(v: char)
        visit_f32(v: f32) visit_f64(v: f64)
        visit_i8(v: i8) visit_i16(v: i16) visit_i32(v: i32) visit_i64(v: i64) visit_i128(v: i128)
        visit_u8(v: u8) visit_u16(v: u16) visit_u32(v: u32) visit_u64(v: u64) visit_u128(v: u128)
        visit_str(v: &str) visit_borrowed_str(v: &'de str) visit_string(v: String)
        visit_bytes(v: &[u8]) visit_borrowed_bytes(v: &'de [u8]) visit_byte_buf(v: Vec<u8>)
    }

    #[inline]
    fn visit_some<D: Deserializer<'de>>(self, value: D) -> Result<V::Value, D::Error> {
        self.inner.visit_some(self.limits.descend()?.over(value))
    }

    #[inline]
    fn visit_newtype_struct<D: Deserializer<'de>>(self, value: D) -> Result<V::Value, D::Error> {
        self.inner.visit_newtype_struct(self.limits.descend()?.over(value))
    }

    #[inline]
    fn visit_seq<A: SeqAccess<'de>>(self, seq: A) -> Result<V::Value, A::Error> {
        self.inner.visit_seq(self.limits.enter_collection(seq.size_hint())?.over(seq))
    }

    #[inline]
    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<V::Value, A::Error> {
        self.inner.visit_map(self.limits.enter_collection(map.size_hint())?.over(map))
    }

    #[inline]
    fn visit_enum<A: EnumAccess<'de>>(self, data: A) -> Result<V::Value, A::Error> {
        self.inner.visit_enum(self.limits.descend()?.over(data))
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Guarded<'_, S> {
    type Value = S::Value;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, format: D) -> Result<S::Value, D::Error> {
        self.inner.deserialize(self.limits.over(format))
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Guarded<'_, A> {
    type Error = A::Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_element_seed(self.limits.over(seed))
    }

    fn size_hint(&self) -> Option<usize> {
        self.inner.size_hint()
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Guarded<'_, A> {
    type Error = A::Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_key_seed(self.limits.over(seed))
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.next_value_seed(self.limits.over(seed))
    }

    fn size_hint(&self) -> Option<usize> {
        self.inner.size_hint()
    }
}

impl<'a, 'de, A: EnumAccess<'de>> EnumAccess<'de> for Guarded<'a, A> {
    type Error = A::Error;
    type Variant = Guarded<'a, A::Variant>;

    #[inline]
    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self::Variant), A::Error> {
        let (name, variant) = self.inner.variant_seed(self.limits.over(seed))?;
        Ok((name, self.limits.over(variant)))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for Guarded<'_, A> {
    type Error = A::Error;

    #[inline]
    fn unit_variant(self) -> Result<(), A::Error> {
        self.inner.unit_variant()
    }

    #[inline]
    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.newtype_variant_seed(self.limits.over(seed))
    }

    forward_fixed_length! {
        tuple_variant(len: usize)
        struct_variant(fields: &'static [Name])
    }
}
