//! Tells a struct with `#[serde(flatten)]` from a map, which it poses as.

use bobbin_engine::{Error, Site};
use serde::de::{DeserializeOwned, DeserializeSeed, MapAccess, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use super::Flaw;

/// Such a struct hides its fields, so one with no column would be `None` without a word.
pub(in crate::io) fn refuse_flatten<T: DeserializeOwned>(site: Site) -> Result<(), Error> {
    let mut is_struct = false;
    drop(T::deserialize(Probe { is_key: false, is_struct: &mut is_struct }));
    if !is_struct {
        return Ok(());
    }
    Err(Error::new(format_args!(
        "{site}: cannot read a {}: `#[serde(flatten)]` hides the names and types of its fields, so \
         they can't be matched with columns. List them in one struct, or read a map",
        std::any::type_name::<T>()
    )))
}

/// Notes whether a type asks for a map, and then for a key that is a field's name.
struct Probe<'a> {
    is_key: bool,
    is_struct: &'a mut bool,
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Flaw;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Flaw> {
        Err(Flaw::new(""))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        if self.is_key { Err(Flaw::new("")) } else { visitor.visit_map(self) }
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Flaw> {
        *self.is_struct = self.is_key;
        Err(Flaw::new(""))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Flaw> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct seq tuple tuple_struct struct enum ignored_any
    }
}

impl<'de> MapAccess<'de> for Probe<'_> {
    type Error = Flaw;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Flaw> {
        seed.deserialize(Probe { is_key: true, is_struct: self.is_struct }).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, _: V) -> Result<V::Value, Flaw> {
        Err(Flaw::new(""))
    }
}
