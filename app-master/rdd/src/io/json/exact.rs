//! Keeps what `serde_json` would change in a number.

use std::fmt::Display;

use serde::ser::{self, Error};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::io::fields::spell;
use crate::values::Kind;

/// A value or a serializer by which, at any depth, a `Decimal` is a number with all of its digits,
/// and NaN and the infinities are text, as Spark writes them, instead of null.
pub(super) struct Exact<T>(pub(super) T);

impl<T: Serialize + ?Sized> Serialize for Exact<&T> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(Exact(serializer))
    }
}

fn spelled<E: Error>(value: &(impl Serialize + ?Sized)) -> Result<String, E> {
    let mut text = String::new();
    spell(value, &mut text).map(|_| text).map_err(E::custom)
}

macro_rules! unchanged {
    ($($method:ident($($name:ident: $type:ty),*)),+) => {$(
        #[inline]
        fn $method(self, $($name: $type),*) -> Result<S::Ok, S::Error> {
            self.0.$method($($name),*)
        }
    )+};
}

macro_rules! floats {
    ($($method:ident($type:ty)),+) => {$(
        #[inline]
        fn $method(self, number: $type) -> Result<S::Ok, S::Error> {
            if number.is_finite() { self.0.$method(number) } else { self.0.serialize_str(&spelled::<S::Error>(&number)?) }
        }
    )+};
}

macro_rules! compounds {
    ($($method:ident($($name:ident: $type:ty),*) -> $kind:ident),+) => {$(
        type $kind = Exact<S::$kind>;

        #[inline]
        fn $method(self, $($name: $type),*) -> Result<Self::$kind, S::Error> {
            self.0.$method($($name),*).map(Exact)
        }
    )+};
}

type Name = &'static str;

impl<S: Serializer> Serializer for Exact<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    unchanged!(serialize_bool(v: bool), serialize_char(v: char), serialize_str(v: &str),
        serialize_i8(v: i8), serialize_i16(v: i16), serialize_i32(v: i32), serialize_i64(v: i64),
        serialize_i128(v: i128), serialize_u8(v: u8), serialize_u16(v: u16), serialize_u32(v: u32),
        serialize_u64(v: u64), serialize_u128(v: u128), serialize_bytes(v: &[u8]), serialize_none(),
        serialize_unit(), serialize_unit_struct(name: Name),
        serialize_unit_variant(name: Name, index: u32, variant: Name));
    floats!(serialize_f32(f32), serialize_f64(f64));
    compounds!(
        serialize_seq(len: Option<usize>) -> SerializeSeq,
        serialize_map(len: Option<usize>) -> SerializeMap,
        serialize_tuple(len: usize) -> SerializeTuple,
        serialize_struct(name: Name, len: usize) -> SerializeStruct,
        serialize_tuple_struct(name: Name, len: usize) -> SerializeTupleStruct,
        serialize_tuple_variant(name: Name, at: u32, variant: Name, len: usize) -> SerializeTupleVariant,
        serialize_struct_variant(name: Name, at: u32, variant: Name, len: usize) -> SerializeStructVariant
    );

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.0.collect_str(value)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.0.serialize_some(&Exact(value))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        match Kind::of(name) {
            Some(Kind::Decimal(_)) => RawValue::from_string(spelled::<S::Error>(value)?)
                .map_err(S::Error::custom)?
                .serialize(self.0),
            _ => self.0.serialize_newtype_struct(name, &Exact(value)),
        }
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        index: u32,
        variant: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        self.0.serialize_newtype_variant(name, index, variant, &Exact(value))
    }
}

macro_rules! parts {
    ($($kind:ident { $($method:ident($($key:ident)?)),+ })+) => {$(
        impl<S: ser::$kind> ser::$kind for Exact<S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(#[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($key: Name,)? value: &T) -> Result<(), S::Error> {
                self.0.$method($($key,)? &Exact(value))
            })+

            unchanged!(end());
        }
    )+};
}
parts! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeStruct { serialize_field(key) }
    SerializeStructVariant { serialize_field(key) }
}

impl<S: ser::SerializeMap> ser::SerializeMap for Exact<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    /// A key is text, whatever its type.
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), S::Error> {
        self.0.serialize_key(key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), S::Error> {
        self.0.serialize_value(&Exact(value))
    }

    unchanged!(end());
}
