//! One row, as serde sees it.

use serde::de::value::StrDeserializer;
use serde::de::{DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use super::columns::{Columns, Origin};
use super::options::Options;
use super::syntax::Row;
use crate::io::fields::{Cell, Flaw, Null};

pub(super) struct Record<'a> {
    pub(super) row: &'a Row,
    pub(super) columns: &'a Columns,
    pub(super) options: &'a Options,
    /// Texts such as `""` that a column's type has refused, and that are null in it for that reason.
    pub(super) refused: &'a [(usize, String)],
    /// What a null is here. In a blank row not even a `String` takes one.
    pub(super) null: Null,
    /// Whether its writer quotes everything, so that `""` is the only way it has to write a null.
    pub(super) all_quoted: bool,
    /// How many values have been given.
    pub(super) given: usize,
    /// The column that is being read. After an error, the one that it is about.
    pub(super) column: Option<usize>,
}

impl Record<'_> {
    #[inline]
    pub(super) fn cell(&mut self, column: usize) -> Cell<'_> {
        self.column = Some(column);
        let text = self.row.field(column);
        let is_null = self.options.is_null(text) && !self.row.is_quoted(column)
            || self.refused.iter().any(|(at, refused)| *at == column && refused == text);
        let null = match is_null {
            true => self.null,
            false if self.all_quoted && self.options.is_null(text) => Null::Maybe,
            false => Null::No,
        };
        Cell { text, null, decimal_comma: self.options.decimal_comma }
    }
}

impl<'de> Deserializer<'de> for &mut Record<'_> {
    type Error = Flaw;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        visitor.visit_map(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        visitor.visit_seq(self)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Flaw> {
        visitor.visit_seq(self)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Flaw> {
        visitor.visit_seq(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Flaw> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        struct map enum identifier ignored_any option unit unit_struct bool char str string bytes
        byte_buf f32 f64 i8 i16 i32 i64 i128 u8 u16 u32 u64 u128
    }
}

impl<'de> MapAccess<'de> for Record<'_> {
    type Error = Flaw;

    #[inline]
    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Flaw> {
        self.column = None;
        let key = self.columns.keys.get(self.given);
        key.map(|(name, _)| seed.deserialize(StrDeserializer::new(name))).transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Flaw> {
        self.given += 1;
        match self.columns.keys[self.given - 1].1 {
            Origin::Column(column) => seed.deserialize(self.cell(column)),
            Origin::Folder(at) => self.columns.folders.value(at, seed),
        }
    }
}

impl<'de> SeqAccess<'de> for Record<'_> {
    type Error = Flaw;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Flaw> {
        if self.given == self.row.len() {
            return Ok(None);
        }
        self.given += 1;
        seed.deserialize(self.cell(self.given - 1)).map(Some)
    }
}
