//! Takes a record apart into its fields.

use serde::ser::{
    Error, Impossible, SerializeSeq, SerializeStruct, SerializeTuple, SerializeTupleStruct,
};
use serde::{Serialize, Serializer};

use super::Flaw;
use super::spelling::{regardless, through};

/// What is done with each field of a record.
pub(in crate::io) trait EachField {
    /// Only a struct's fields have names. Any other name is empty.
    fn field<V: Serialize + ?Sized>(&mut self, name: &'static str, value: &V) -> Result<(), Flaw>;
}

/// Shows `each` the fields of a struct, a tuple or a list. Any other record is its own one field.
#[inline]
pub(in crate::io) fn each_field(
    record: &impl Serialize,
    each: &mut impl EachField,
) -> Result<(), Flaw> {
    record.serialize(Apart(each))
}

struct Apart<'a, E>(&'a mut E);

impl<E: EachField> Apart<'_, E> {
    fn single(self, value: &(impl Serialize + ?Sized)) -> Result<(), Flaw> {
        self.0.field("", value)
    }
}

fn no_columns<T>() -> Result<T, Flaw> {
    Err(Flaw::new("a map, bytes or an enum with data has no fixed columns: map it to a struct"))
}

type Never = Impossible<(), Flaw>;

impl<E: EachField> Serializer for Apart<'_, E> {
    type Ok = ();
    type Error = Flaw;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Never;
    type SerializeMap = Never;
    type SerializeStruct = Self;
    type SerializeStructVariant = Never;

    through!(single: serialize_bool(bool), serialize_char(char), serialize_str(&str),
        serialize_f32(f32), serialize_f64(f64), serialize_u8(u8), serialize_i8(i8),
        serialize_u16(u16), serialize_i16(i16), serialize_u32(u32), serialize_i32(i32),
        serialize_u64(u64), serialize_i64(i64), serialize_u128(u128), serialize_i128(i128));

    fn serialize_none(self) -> Result<(), Flaw> {
        self.single(&())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Flaw> {
        self.single(value)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, name: &'static str) -> Result<(), Flaw> {
        self.single(name)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &str,
        inner: &T,
    ) -> Result<(), Flaw> {
        inner.serialize(self)
    }

    fn serialize_newtype_variant<T: ?Sized>(
        self,
        _: &str,
        _: u32,
        _: &str,
        _: &T,
    ) -> Result<(), Flaw> {
        no_columns()
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self, Flaw> {
        Ok(self)
    }

    fn serialize_tuple(self, _: usize) -> Result<Self, Flaw> {
        Ok(self)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Self, Flaw> {
        Ok(self)
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Self, Flaw> {
        Ok(self)
    }

    regardless!(Ok(()) => serialize_unit() -> (), serialize_unit_struct(&str) -> ());
    regardless!(no_columns() => serialize_bytes(&[u8]) -> (), serialize_map(Option<usize>) -> Never,
        serialize_tuple_variant(&str, u32, &str, usize) -> Never,
        serialize_struct_variant(&str, u32, &str, usize) -> Never);
}

macro_rules! nameless {
    ($($kind:ident $method:ident),+) => {$(
        impl<E: EachField> $kind for Apart<'_, E> {
            type Ok = ();
            type Error = Flaw;

            fn $method<V: Serialize + ?Sized>(&mut self, value: &V) -> Result<(), Flaw> {
                self.0.field("", value)
            }

            regardless!(Ok(()) => end() -> ());
        }
    )+};
}
nameless!(SerializeSeq serialize_element, SerializeTuple serialize_element, SerializeTupleStruct serialize_field);

impl<E: EachField> SerializeStruct for Apart<'_, E> {
    type Ok = ();
    type Error = Flaw;

    #[inline]
    fn serialize_field<V: Serialize + ?Sized>(
        &mut self,
        name: &'static str,
        value: &V,
    ) -> Result<(), Flaw> {
        self.0.field(name, value).map_err(|flaw| flaw.within(name))
    }

    /// The columns after it must not move up.
    fn skip_field(&mut self, name: &'static str) -> Result<(), Flaw> {
        self.0.field(name, &None::<()>)
    }

    regardless!(Ok(()) => end() -> ());
}

/// A struct without the fields of these names.
pub(in crate::io) struct Without<'a, T> {
    pub(in crate::io) record: &'a T,
    pub(in crate::io) names: &'a [String],
    /// How many fields that leaves.
    pub(in crate::io) left: usize,
}

impl<T: Serialize> Serialize for Without<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let out = serializer.serialize_struct("Record", self.left)?;
        let mut rest = Rest { out, names: self.names, error: None };
        match each_field(self.record, &mut rest) {
            Ok(()) => rest.out.end(),
            Err(flaw) => Err(rest.error.unwrap_or_else(|| S::Error::custom(flaw))),
        }
    }
}

struct Rest<'a, S: SerializeStruct> {
    out: S,
    names: &'a [String],
    /// The format's own error, which a `Flaw` can't carry.
    error: Option<S::Error>,
}

impl<S: SerializeStruct> EachField for Rest<'_, S> {
    fn field<V: Serialize + ?Sized>(&mut self, name: &'static str, value: &V) -> Result<(), Flaw> {
        if !self.names.iter().any(|left_out| left_out == name) {
            self.error = self.out.serialize_field(name, value).err();
        }
        if self.error.is_some() { Err(Flaw::new("")) } else { Ok(()) }
    }
}
