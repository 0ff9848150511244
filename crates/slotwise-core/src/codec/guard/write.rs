//! Serializing with capped depth, and without leaving out a field that a reader would expect.

use serde::ser::{self, Error, Serialize, Serializer};

use super::{MAX_DEPTH, TOO_DEEP};

/// A value that serializes within the limits.
pub(in crate::codec) struct Writable<'a, T: ?Sized> {
    value: &'a T,
    limits: Limits,
}

impl<'a, T> Writable<'a, T> {
    /// For a format that tells fields apart only by their order.
    pub(in crate::codec) fn by_position(value: &'a T) -> Self {
        Self { value, limits: Limits { depth: 0, fields_are_named: false } }
    }

    /// For a format that writes the names of fields.
    #[cfg(feature = "msgpack")]
    pub(in crate::codec) fn by_name(value: &'a T) -> Self {
        Self { value, limits: Limits { depth: 0, fields_are_named: true } }
    }
}

impl<T: Serialize + ?Sized> Serialize for Writable<'_, T> {
    #[inline]
    fn serialize<S: Serializer>(&self, format: S) -> Result<S::Ok, S::Error> {
        if self.limits.depth > MAX_DEPTH {
            return Err(S::Error::custom(TOO_DEEP));
        }
        self.value.serialize(Guarded { inner: format, limits: self.limits })
    }
}

#[derive(Clone, Copy)]
struct Limits {
    depth: u16,
    fields_are_named: bool,
}

impl Limits {
    #[inline]
    fn nested<T: ?Sized>(self, value: &T) -> Writable<'_, T> {
        Writable { value, limits: Self { depth: self.depth + 1, ..self } }
    }
}

/// Any of serde's writing roles, which hands the limits on to each nested value.
struct Guarded<S> {
    inner: S,
    limits: Limits,
}

macro_rules! forward_leaf {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method(self, $($argument: $type),*) -> Result<S::Ok, S::Error> {
            self.inner.$method($($argument),*)
        }
    )*};
}

macro_rules! forward_wrapper {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<T: Serialize + ?Sized>(
            self,
            $($argument: $type,)*
            value: &T,
        ) -> Result<S::Ok, S::Error> {
            self.inner.$method($($argument,)* &self.limits.nested(value))
        }
    )*};
}

macro_rules! forward_compound {
    ($($method:ident($($argument:ident: $type:ty),*) -> $role:ident)*) => {$(
        type $role = Guarded<S::$role>;

        #[inline]
        fn $method(self, $($argument: $type),*) -> Result<Self::$role, S::Error> {
            Ok(Guarded { inner: self.inner.$method($($argument),*)?, limits: self.limits })
        }
    )*};
}

type Name = &'static str;

impl<S: Serializer> Serializer for Guarded<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    forward_leaf! {
        serialize_bool(v: bool) serialize_char(v: char) serialize_f32(v: f32) serialize_f64(v: f64)
        serialize_i8(v: i8) serialize_i16(v: i16) serialize_i32(v: i32) serialize_i64(v: i64)
        serialize_u8(v: u8) serialize_u16(v: u16) serialize_u32(v: u32) serialize_u64(v: u64)
        serialize_i128(v: i128) serialize_u128(v: u128)
        serialize_str(v: &str) serialize_bytes(v: &[u8])
        serialize_none() serialize_unit() serialize_unit_struct(name: Name)
        serialize_unit_variant(name: Name, index: u32, variant: Name)
    }

    forward_wrapper! {
        serialize_some()
        serialize_newtype_struct(name: Name)
        serialize_newtype_variant(name: Name, index: u32, variant: Name)
    }

    forward_compound! {
        serialize_seq(len: Option<usize>) -> SerializeSeq
        serialize_map(len: Option<usize>) -> SerializeMap
        serialize_tuple(len: usize) -> SerializeTuple
        serialize_tuple_struct(name: Name, len: usize) -> SerializeTupleStruct
        serialize_struct(name: Name, len: usize) -> SerializeStruct
        serialize_tuple_variant(name: Name, index: u32, variant: Name, len: usize)
            -> SerializeTupleVariant
        serialize_struct_variant(name: Name, index: u32, variant: Name, len: usize)
            -> SerializeStructVariant
    }

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }
}

macro_rules! guard_compound {
    ($role:ident: $($method:ident($($key:ident)?))* $(, $skip:ident)?) => {
        impl<S: ser::$role> ser::$role for Guarded<S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(#[inline]
            fn $method<T: Serialize + ?Sized>(
                &mut self,
                $($key: Name,)?
                value: &T,
            ) -> Result<(), S::Error> {
                self.inner.$method($($key,)? &self.limits.nested(value))
            })*

            $(fn $skip(&mut self, field: Name) -> Result<(), S::Error> {
                if self.limits.fields_are_named {
                    return self.inner.$skip(field);
                }
                Err(S::Error::custom(format_args!(
                    "`skip_serializing_if` left out the field `{field}`, which this codec \
                     cannot record: use the MessagePack codec"
                )))
            })?

            #[inline]
            fn end(self) -> Result<S::Ok, S::Error> {
                self.inner.end()
            }
        }
    };
}

guard_compound!(SerializeSeq: serialize_element());
guard_compound!(SerializeTuple: serialize_element());
guard_compound!(SerializeTupleStruct: serialize_field());
guard_compound!(SerializeTupleVariant: serialize_field());
guard_compound!(SerializeMap: serialize_key() serialize_value());
guard_compound!(SerializeStruct: serialize_field(key), skip_field);
guard_compound!(SerializeStructVariant: serialize_field(key), skip_field);
