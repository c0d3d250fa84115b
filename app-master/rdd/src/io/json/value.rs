//! A JSON value, as serde sees it.
//!
//! `serde_json` finds where each value begins and ends, and unescapes text. Numbers are read here
//! from their digits, and keys are matched as a CSV header's names are, at any depth.

use std::borrow::Cow;

use serde::de::value::{MapAccessDeserializer, SeqDeserializer};
use serde::de::{IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::members::{Members, Text};
use crate::io::fields::{Cell, Field, Flaw, FolderFields, Null, shown};
use crate::limits::JSON_DEPTH;
use crate::values::Kind;

/// The text of one value, with no space around it.
#[derive(Clone, Copy)]
pub(super) struct Json<'a> {
    pub(super) text: &'a str,
    pub(super) depth: usize,
    /// For a whole record: what its file's folders add, and its type's fields.
    pub(super) folders: Option<(&'a FolderFields, &'a [Field])>,
}

impl<'a> Json<'a> {
    pub(super) fn inner(self, value: &'a RawValue) -> Self {
        Self { text: value.get(), depth: self.depth + 1, folders: None }
    }

    #[cold]
    fn is_not(self, kind: &str) -> Flaw {
        let cure = match self.text.as_bytes() {
            b"null" => "if it may be null, make the field an `Option`",
            [b'"', ..] => "it is in quotes, so read it as a `String`",
            _ => "give the field the type that the file has",
        };
        Flaw::new(format_args!("{} is not {kind}: {cure}", shown(self.text)))
    }

    /// Its parts, if it begins with `first`.
    fn parse<P: Deserialize<'a>>(self, first: char, kind: &str) -> Result<P, Flaw> {
        if !self.text.starts_with(first) {
            return Err(self.is_not(kind));
        }
        if self.depth > JSON_DEPTH {
            return Err(Flaw::new(format_args!("it is nested more than {JSON_DEPTH} deep")));
        }
        serde_json::from_str(self.text).map_err(Flaw::new)
    }

    fn string(self) -> Result<Cow<'a, str>, Flaw> {
        self.parse('"', "text").map(|Text(text)| text)
    }

    fn members(self) -> Result<Members<'a>, Flaw> {
        self.parse('{', "an object").map(|pairs| Members::new(self, pairs))
    }

    fn is_number(self) -> bool {
        matches!(self.text.as_bytes(), [b'-' | b'0'..=b'9', ..])
    }

    #[inline]
    fn number(self) -> Result<Cell<'a>, Flaw> {
        match self.text {
            _ if self.is_number() => Ok(Cell::new(self.text, Null::No)),
            "\"NaN\"" | "\"Infinity\"" | "\"-Infinity\"" => {
                Ok(Cell::new(self.text.trim_matches('"'), Null::No))
            }
            _ => Err(self.is_not("a number")),
        }
    }
}

macro_rules! numbers {
    ($($method:ident)+) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
            self.number()?.$method(visitor)
        }
    )+};
}

/// Methods that are another by a different name.
macro_rules! same {
    ($($method:ident($($argument:ty),*) = $other:ident),+) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $(_: $argument,)* visitor: V) -> Result<V::Value, Flaw> {
            self.$other(visitor)
        }
    )+};
}

impl<'de> Deserializer<'de> for Json<'_> {
    type Error = Flaw;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        match self.text.as_bytes() {
            [b'{', ..] => self.deserialize_map(visitor),
            [b'[', ..] => self.deserialize_seq(visitor),
            [b'"', ..] => self.deserialize_str(visitor),
            b"true" | b"false" => self.deserialize_bool(visitor),
            b"null" => visitor.visit_unit(),
            _ if self.text.contains(['.', 'e', 'E']) => self.deserialize_f64(visitor),
            [b'-', ..] => self.deserialize_i64(visitor),
            _ => self.deserialize_u64(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        visitor.visit_bool(self.text.parse().map_err(|_| self.is_not("true or false"))?)
    }

    numbers!(deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
        deserialize_f32 deserialize_f64);

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        self.string()?.into_deserializer().deserialize_any(visitor)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        visitor.visit_byte_buf(self.parse('[', "a list of bytes")?)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        if self.text == "null" { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Flaw> {
        match Kind::of(name) {
            Some(Kind::Decimal(_)) if self.is_number() => visitor.visit_str(self.text),
            Some(_) if self.text.starts_with('"') => self.deserialize_str(visitor),
            Some(kind) => Err(self.is_not(&format!("a {kind}"))),
            None => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        let (items, mut given) = (self.parse::<Vec<&RawValue>>('[', "a list")?, 0usize);
        let items = items.into_iter().map(|item| self.inner(item)).inspect(|_| given += 1);
        let mut items = SeqDeserializer::new(items);
        match visitor.visit_seq(&mut items) {
            Ok(list) => items.end().map(|()| list),
            Err(flaw) => Err(flaw.within(format_args!("[{}]", given.saturating_sub(1)))),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        visitor.visit_map(self.members()?.with_folders())
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Flaw> {
        visitor.visit_map(self.members()?.named(names).with_folders())
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Flaw> {
        if !self.text.starts_with('{') {
            return visitor.visit_enum(self.string()?.into_deserializer());
        }
        match self.members()? {
            members if members.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(members))
            }
            _ => Err(self.is_not("one variant of an enum")),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        visitor.visit_unit()
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        if self.text == "null" { visitor.visit_unit() } else { Err(self.is_not("null")) }
    }

    same!(
        deserialize_char() = deserialize_str,
        deserialize_string() = deserialize_str,
        deserialize_identifier() = deserialize_str,
        deserialize_byte_buf() = deserialize_bytes,
        deserialize_unit_struct(&'static str) = deserialize_unit,
        deserialize_tuple(usize) = deserialize_seq,
        deserialize_tuple_struct(&'static str, usize) = deserialize_seq
    );
}

impl IntoDeserializer<'_, Flaw> for Json<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
