//! Writes a value as the plain text that a [`Cell`](super::Cell) reads.

use std::fmt::{Display, Write};

use serde::ser::Impossible;
use serde::{Serialize, Serializer};

use super::Flaw;

/// Appends the value's text, and says whether it has any: a `None` has not.
#[inline]
pub(in crate::io) fn spell(
    value: &(impl Serialize + ?Sized),
    out: &mut String,
) -> Result<bool, Flaw> {
    value.serialize(Spelling(out))
}

struct Spelling<'a>(&'a mut String);

fn nested<T>() -> Result<T, Flaw> {
    Err(Flaw::new(
        "plain text holds no list, map, struct, tuple or bytes: map the records to a flat struct, \
         or save them as JSON Lines or Parquet",
    ))
}

/// Methods of a `Serializer` that look at none of their arguments.
macro_rules! regardless {
    ($answer:expr => $($method:ident($($argument:ty),*) -> $ok:ty),+) => {$(
        fn $method(self, $(_: $argument),*) -> Result<$ok, Flaw> {
            $answer
        }
    )+};
}

/// Methods of a `Serializer` that hand their one argument to another.
macro_rules! through {
    ($other:ident: $($method:ident($argument:ty)),+) => {$(
        #[inline]
        fn $method(self, value: $argument) -> Result<Self::Ok, Flaw> {
            self.$other(&value)
        }
    )+};
}
pub(in crate::io) use {regardless, through};

impl Spelling<'_> {
    /// Rust's `Debug` gives the shortest text that reads back the same, with an exponent if that
    /// helps. Java, and so Spark, reads no `inf`.
    fn float(self, number: &(impl std::fmt::Debug + Into<f64> + Copy)) -> Result<bool, Flaw> {
        match (*number).into() {
            f64::INFINITY => self.serialize_str("Infinity"),
            f64::NEG_INFINITY => self.serialize_str("-Infinity"),
            _ => self.collect_str(&format_args!("{number:?}")),
        }
    }
}

type Never = Impossible<bool, Flaw>;

impl Serializer for Spelling<'_> {
    type Ok = bool;
    type Error = Flaw;
    type SerializeSeq = Never;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeMap = Never;
    type SerializeStruct = Never;
    type SerializeStructVariant = Never;

    #[inline]
    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<bool, Flaw> {
        write!(self.0, "{value}").map(|()| true).map_err(Flaw::new)
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result<bool, Flaw> {
        self.0.push_str(text);
        Ok(true)
    }

    through!(collect_str: serialize_bool(bool), serialize_char(char), serialize_i8(i8),
        serialize_i16(i16), serialize_i32(i32), serialize_i64(i64), serialize_i128(i128),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64),
        serialize_u128(u128));
    through!(float: serialize_f32(f32), serialize_f64(f64));

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<bool, Flaw> {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> Result<bool, Flaw> {
        value.serialize(self)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, name: &'static str) -> Result<bool, Flaw> {
        self.serialize_str(name)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        _: &str,
        _: &T,
    ) -> Result<bool, Flaw> {
        nested()
    }

    regardless!(Ok(false) => serialize_none() -> bool, serialize_unit() -> bool,
        serialize_unit_struct(&str) -> bool);
    regardless!(nested() => serialize_bytes(&[u8]) -> bool, serialize_seq(Option<usize>) -> Never,
        serialize_tuple(usize) -> Never, serialize_tuple_struct(&str, usize) -> Never,
        serialize_tuple_variant(&str, u32, &str, usize) -> Never,
        serialize_map(Option<usize>) -> Never, serialize_struct(&str, usize) -> Never,
        serialize_struct_variant(&str, u32, &str, usize) -> Never);
}
