//! A row, as serde sees it.
//!
//! `serde_arrow` would take a null list for an empty one and narrow an `f64`, and it has decimals
//! only as text. So it saves records, but does not read them.

use std::borrow::Cow;
use std::ops::Range;

use serde::de::value::{CowStrDeserializer, SeqDeserializer, StrDeserializer};
use serde::de::{DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use super::cell::Cell;
use super::column::{Child, Column};
use super::values::Values;
use crate::io::fields::Flaw;
use crate::values::Kind;

macro_rules! integers {
    ($($method:ident $visit:ident),+) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
            visitor.$visit(self.integer()?)
        }
    )+};
}

/// Methods that do as another does.
macro_rules! like {
    ($($other:ident: $($method:ident($($unused:ty),*))+;)+) => {$($(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $(_: $unused,)* visitor: V) -> Result<V::Value, Flaw> {
            self.$other(visitor)
        }
    )+)+};
}

impl<'de> Deserializer<'de> for Cell<'_> {
    type Error = Flaw;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        match &self.column.values {
            _ if self.is_null() => visitor.visit_unit(),
            Values::Bool(_) => self.deserialize_bool(visitor),
            Values::Integer(_) => self.deserialize_i64(visitor),
            Values::Unsigned(_) => self.deserialize_u64(visitor),
            Values::F32(_) | Values::F64(_) => self.deserialize_f64(visitor),
            Values::Binary(_) | Values::Fixed(_) => self.deserialize_bytes(visitor),
            Values::List(..) => self.deserialize_seq(visitor),
            Values::Map(..) | Values::Struct(_) => self.deserialize_map(visitor),
            _ => self.deserialize_str(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        let Values::Bool(array) = self.values()? else { return Err(self.is_not("booleans")) };
        visitor.visit_bool(array.value(self.row))
    }

    integers!(deserialize_i8 visit_i8, deserialize_i16 visit_i16, deserialize_i32 visit_i32,
        deserialize_i64 visit_i64, deserialize_i128 visit_i128, deserialize_u8 visit_u8,
        deserialize_u16 visit_u16, deserialize_u32 visit_u32, deserialize_u64 visit_u64,
        deserialize_u128 visit_u128);

    #[inline]
    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        visitor.visit_f32(self.float(f32::MANTISSA_DIGITS)? as f32)
    }

    #[inline]
    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        visitor.visit_f64(self.float(f64::MANTISSA_DIGITS)?)
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        visitor.visit_str(&self.text()?)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        visitor.visit_bytes(self.bytes()?)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Flaw> {
        match (Kind::of(name), &self.column.values) {
            (None, _) => visitor.visit_newtype_struct(self),
            (Some(_), Values::Text(_)) => self.deserialize_str(visitor),
            (Some(kind), _) => visitor.visit_i128(self.value(kind)?),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Flaw> {
        let name: Cow<'_, str> = self.text()?;
        visitor.visit_enum(CowStrDeserializer::new(name))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        match self.values()? {
            Values::List(list, column) => {
                let mut items = Items::of(column, column, list.value_offsets(), self.row);
                let value = visitor.visit_seq(&mut items)?;
                match items.rows.len() {
                    0 => Ok(value),
                    more => Err(Flaw::new(format_args!("the list is too long by {more}"))),
                }
            }
            Values::Struct(children) => Row::new(children, self.row).deserialize_seq(visitor),
            _ => SeqDeserializer::new(self.bytes()?.iter().copied()).deserialize_any(visitor),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        match self.values()? {
            Values::Map(map, sides) => {
                visitor.visit_map(Items::of(&sides[0], &sides[1], map.value_offsets(), self.row))
            }
            Values::Struct(children) => visitor.visit_map(Row::new(children, self.row)),
            _ => Err(self.is_not("structs or maps")),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        visitor.visit_unit()
    }

    like! {
        deserialize_any: deserialize_unit() deserialize_unit_struct(&'static str);
        deserialize_str: deserialize_string() deserialize_char() deserialize_identifier();
        deserialize_bytes: deserialize_byte_buf();
        deserialize_seq: deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize);
        deserialize_map: deserialize_struct(&'static str, &'static [&'static str]);
    }
}

/// The entries of a map, or the items of a list, which are its values.
struct Items<'a> {
    keys: &'a Column,
    values: &'a Column,
    first: usize,
    rows: Range<usize>,
}

impl<'a> Items<'a> {
    fn of(keys: &'a Column, values: &'a Column, offsets: &[i32], row: usize) -> Self {
        let first = offsets[row] as usize;
        Self { keys, values, first, rows: first..offsets[row + 1] as usize }
    }

    fn read<'de, S>(&self, column: &Column, row: usize, seed: S) -> Result<S::Value, Flaw>
    where
        S: DeserializeSeed<'de>,
    {
        let place = |flaw: Flaw| flaw.within(format_args!("[{}]", row - self.first));
        seed.deserialize(Cell { column, row }).map_err(place)
    }
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Flaw;

    fn next_element_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Flaw>
    where
        S: DeserializeSeed<'de>,
    {
        self.rows.next().map(|row| self.read(self.values, row, seed)).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.rows.len())
    }
}

impl<'de> MapAccess<'de> for Items<'_> {
    type Error = Flaw;

    fn next_key_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Flaw>
    where
        S: DeserializeSeed<'de>,
    {
        self.rows.next().map(|row| self.read(self.keys, row, seed)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Flaw> {
        self.read(self.values, self.rows.start - 1, seed)
    }
}

/// A row of a file, or of a column of structs.
pub(super) struct Row<'a> {
    rest: &'a [Child],
    row: usize,
}

impl<'a> Row<'a> {
    #[inline]
    pub(super) fn new(children: &'a [Child], row: usize) -> Self {
        Self { rest: children, row }
    }
}

impl<'de> Deserializer<'de> for Row<'_> {
    type Error = Flaw;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        visitor.visit_map(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        visitor.visit_seq(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Flaw> {
        visitor.visit_newtype_struct(self)
    }

    like!(deserialize_seq: deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize););

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct map struct enum identifier ignored_any
    }
}

impl<'de> MapAccess<'de> for Row<'_> {
    type Error = Flaw;

    #[inline]
    fn next_key_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Flaw>
    where
        S: DeserializeSeed<'de>,
    {
        self.rest
            .first()
            .map(|child| seed.deserialize(StrDeserializer::new(&child.key)))
            .transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Flaw> {
        let child = self.rest.split_off_first().expect("a key comes before its value");
        let cell = Cell { column: &child.column, row: self.row };
        seed.deserialize(cell).map_err(|flaw| flaw.within(&child.name))
    }
}

impl<'de> SeqAccess<'de> for Row<'_> {
    type Error = Flaw;

    #[inline]
    fn next_element_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Flaw>
    where
        S: DeserializeSeed<'de>,
    {
        if self.rest.is_empty() { Ok(None) } else { self.next_value_seed(seed).map(Some) }
    }
}
