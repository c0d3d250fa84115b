//! A value that is stored as plain text: a field of a CSV record, or a folder's name.

use std::any::type_name;
use std::borrow::Cow;
use std::num::{IntErrorKind, ParseIntError};
use std::str::FromStr;

use serde::de::Visitor;
use serde::de::value::StrDeserializer;
use serde::{Deserializer, forward_to_deserialize_any};

use super::{Flaw, shown};
use crate::values::Kind;

/// Text that becomes whatever type is asked of it, or fails. It never guesses a type.
#[derive(Clone, Copy)]
pub(in crate::io) struct Cell<'a> {
    pub(in crate::io) text: &'a str,
    pub(in crate::io) null: Null,
    pub(in crate::io) decimal_comma: bool,
}

/// Whether a cell stands for no value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::io) enum Null {
    No,
    /// To an `Option`. A `String` takes it as text.
    Maybe,
    Yes,
}

impl<'a> Cell<'a> {
    pub(in crate::io) fn new(text: &'a str, null: Null) -> Self {
        Self { text, null, decimal_comma: false }
    }

    #[cold]
    fn is_not(self, kind: &str, cure: &str) -> Flaw {
        match (self.null, self.text.trim()) {
            (Null::No, text) if !text.is_empty() => {
                Flaw::new(format_args!("{} is not {kind}{cure}", shown(self.text)))
            }
            _ => Flaw::new(format_args!(
                "it has no value, and should be {kind}: if it may have none, make the field an \
                 `Option`"
            )),
        }
    }

    #[cold]
    fn is_no_number(self, name: &str) -> Flaw {
        self.is_not(&format!("a number of type {name}"), self.number_cure())
    }

    fn number_cure(self) -> &'static str {
        let text = self.text.trim().trim_start_matches(['-', '+']);
        let marks: Vec<char> = text.chars().filter(|at| !at.is_ascii_digit()).collect();
        let groups = |mark: &char| mark.is_whitespace() || ",.'’_".contains(*mark);
        match marks[..] {
            _ if marks.len() == text.chars().count() => {
                ". If it stands for no value in a CSV file, make the field an `Option` and say so \
                 with `Files::null`"
            }
            [','] if !self.decimal_comma => {
                ". If that is a decimal comma in a CSV file, say `Files::decimal_comma`. If it \
                 separates thousands, read the field as a `String` and take it out"
            }
            ['.'] if !self.decimal_comma => ": make the field an `f64` or a `Decimal`",
            _ if marks.iter().all(groups) => {
                ". Thousands separators are not read: read the field as a `String` and take them out"
            }
            _ => ": correct it, or read the field as a `String`",
        }
    }

    #[inline]
    fn integer<N: FromStr<Err = ParseIntError>>(self) -> Result<N, Flaw> {
        let parsed = self.text.parse().or_else(|_| self.text.trim().parse());
        parsed.map_err(|cause: ParseIntError| match cause.kind() {
            IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => {
                self.overflows(type_name::<N>())
            }
            _ => self.is_no_number(type_name::<N>()),
        })
    }

    #[cold]
    fn overflows(self, name: &str) -> Flaw {
        let text = shown(self.text);
        Flaw::new(format_args!("{text} is out of the range of {name}: give the field a wider type"))
    }

    /// Its text with a decimal point, unless it has a point that must be something else.
    #[inline]
    fn pointed(self, name: &str) -> Result<Cow<'a, str>, Flaw> {
        match self.decimal_comma {
            false => Ok(self.text.trim().into()),
            true if self.text.contains('.') => Err(self.is_no_number(name)),
            true => Ok(self.text.trim().replace(',', ".").into()),
        }
    }

    #[inline]
    fn float<N: FromStr + Into<f64> + Copy>(self) -> Result<N, Flaw> {
        let name = type_name::<N>();
        let text = self.pointed(name)?;
        let number: N = text.parse().map_err(|_| self.is_no_number(name))?;
        // The parser rounds what is too large to infinity, and what is too small to zero.
        let mut digits = text.bytes().take_while(|at| !at.eq_ignore_ascii_case(&b'e'));
        let lost = number.into().is_infinite() || number.into() == 0.0;
        match lost && digits.any(|digit| matches!(digit, b'1'..=b'9')) {
            true => Err(self.overflows(name)),
            false => Ok(number),
        }
    }

    #[inline]
    fn present(self) -> Result<&'a str, Flaw> {
        if self.null == Null::Yes { Err(self.is_not("text", "")) } else { Ok(self.text) }
    }
}

macro_rules! numbers {
    ($parse:ident: $($method:ident $visit:ident),+) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
            visitor.$visit(self.$parse()?)
        }
    )+};
}

macro_rules! unfit {
    ($($method:ident($($argument:ty),*)),+) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $argument,)* _: V) -> Result<V::Value, Flaw> {
            Err(Flaw::of_the_type(
                "plain text holds no list, map, struct or bytes: read the field as a `String`, \
                 and parse that",
            ))
        }
    )+};
}

impl<'de> Deserializer<'de> for Cell<'_> {
    type Error = Flaw;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        visitor.visit_str(self.present()?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        let is =
            |words: [&str; 2]| words.iter().any(|at| self.text.trim().eq_ignore_ascii_case(at));
        match (is(["true", "1"]), is(["false", "0"])) {
            (false, false) => Err(self.is_not("true or false", ": read the field as a `String`")),
            (truth, _) => visitor.visit_bool(truth),
        }
    }

    numbers!(integer: deserialize_i8 visit_i8, deserialize_i16 visit_i16, deserialize_i32 visit_i32,
        deserialize_i64 visit_i64, deserialize_i128 visit_i128, deserialize_u8 visit_u8,
        deserialize_u16 visit_u16, deserialize_u32 visit_u32, deserialize_u64 visit_u64,
        deserialize_u128 visit_u128);
    numbers!(float: deserialize_f32 visit_f32, deserialize_f64 visit_f64);

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        if self.null == Null::No { visitor.visit_some(self) } else { visitor.visit_none() }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        if self.null == Null::No { Err(self.is_not("empty", "")) } else { visitor.visit_unit() }
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Flaw> {
        self.deserialize_unit(visitor)
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Flaw> {
        let Some(kind) = Kind::of(name) else { return visitor.visit_newtype_struct(self) };
        let text = match kind {
            _ if self.null != Null::No => return Err(self.is_not(&format!("a {kind}"), "")),
            Kind::Decimal(_) => self.pointed("Decimal")?,
            _ => self.text.trim().into(),
        };
        visitor.visit_str(&text).map_err(|flaw| match kind {
            Kind::Decimal(_) if text.parse::<f64>().is_err() => self.is_no_number("Decimal"),
            _ => flaw,
        })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Flaw> {
        visitor.visit_enum(StrDeserializer::new(self.present()?))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        visitor.visit_unit()
    }

    unfit!(
        deserialize_bytes(),
        deserialize_byte_buf(),
        deserialize_seq(),
        deserialize_map(),
        deserialize_tuple(usize),
        deserialize_tuple_struct(&'static str, usize),
        deserialize_struct(&'static str, &'static [&'static str])
    );

    forward_to_deserialize_any!(char str string identifier);
}
