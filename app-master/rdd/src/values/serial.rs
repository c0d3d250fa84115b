//! The values in serde: text where people read it, and otherwise an integer.
//!
//! Each passes as a newtype struct with a reserved name, by which Bobbin's formats know it. Such a
//! format may answer `deserialize_newtype_struct` with `visit_str` and the text, or with `visit_i128`
//! and the days, microseconds or units.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use serde::de::{self, Deserialize, Deserializer, Visitor};
use serde::{Serialize, Serializer};

use super::{Date, Decimal, ParseError, Timestamp};

/// Which of the value types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Date,
    Timestamp,
    /// With its scale.
    Decimal(u8),
}

macro_rules! names {
    ($($scale:literal)*) => { [$(concat!("$bobbin::Decimal", $scale)),*] };
}
const DECIMALS: [&str; 39] = names!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34
    35 36 37 38
);

impl Kind {
    /// The kind that a newtype struct of this name is, if any.
    #[inline]
    pub(crate) fn of(name: &str) -> Option<Self> {
        match name.strip_prefix("$bobbin::")? {
            "Date" => Some(Self::Date),
            "Timestamp" => Some(Self::Timestamp),
            other => match other.strip_prefix("Decimal")?.as_bytes() {
                scale @ ([_] | [_, _]) => Some(Self::Decimal(super::digits(scale)? as u8)),
                _ => None,
            },
        }
    }

    const fn name(self) -> &'static str {
        match self {
            Self::Date => "$bobbin::Date",
            Self::Timestamp => "$bobbin::Timestamp",
            Self::Decimal(scale) => DECIMALS[scale as usize],
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Date => out.write_str("Date"),
            Self::Timestamp => out.write_str("Timestamp"),
            Self::Decimal(scale) => write!(out, "Decimal<{scale}>"),
        }
    }
}

trait Value: Copy + fmt::Display + FromStr<Err = ParseError> {
    const KIND: Kind;
    type Integer: Serialize + de::DeserializeOwned + Into<i128> + TryFrom<i128>;

    fn to_integer(self) -> Self::Integer;
    fn from_integer(integer: Self::Integer) -> Option<Self>;
}

macro_rules! values {
    ($([$($generics:tt)*] $value:ty, $kind:expr, $integer:ty, $to:ident, $from:ident;)*) => {$(
        impl<$($generics)*> Value for $value {
            const KIND: Kind = $kind;
            type Integer = $integer;

            #[inline]
            fn to_integer(self) -> $integer {
                self.$to()
            }

            #[inline]
            fn from_integer(integer: $integer) -> Option<Self> {
                Self::$from(integer)
            }
        }

        impl<$($generics)*> Serialize for $value {
            #[inline]
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_newtype_struct(const { $kind.name() }, &Inner(*self))
            }
        }

        impl<'de, $($generics)*> Deserialize<'de> for $value {
            #[inline]
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                from.deserialize_newtype_struct(const { $kind.name() }, Outer(PhantomData))
            }
        }
    )*};
}
values! {
    [] Date, Kind::Date, i32, unix_days, from_unix_days;
    [] Timestamp, Kind::Timestamp, i64, unix_micros, from_unix_micros;
    [const SCALE: u8] Decimal<SCALE>, Decimal::<SCALE>::KIND, i128, units, from_units;
}

struct Inner<V>(V);

impl<V: Value> Serialize for Inner<V> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.collect_str(&self.0),
            false => self.0.to_integer().serialize(serializer),
        }
    }
}

struct Outer<V>(PhantomData<V>);

impl<'de, V: Value> Visitor<'de> for Outer<V> {
    type Value = V;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "a {}", V::KIND)
    }

    #[inline]
    fn visit_newtype_struct<D: Deserializer<'de>>(self, from: D) -> Result<V, D::Error> {
        match (from.is_human_readable(), V::KIND) {
            (false, _) => self.visit_i128(V::Integer::deserialize(from)?.into()),
            (true, Kind::Decimal(_)) => from.deserialize_any(Readable(PhantomData)),
            (true, _) => from.deserialize_str(Readable(PhantomData)),
        }
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<V, E> {
        text.parse().map_err(E::custom)
    }

    #[inline]
    fn visit_i128<E: de::Error>(self, integer: i128) -> Result<V, E> {
        let value = V::Integer::try_from(integer).ok().and_then(V::from_integer);
        value.ok_or_else(|| E::custom(format_args!("the value is out of a {}'s range", V::KIND)))
    }
}

/// Takes a number for what it says, and never for days, microseconds or units.
struct Readable<V>(PhantomData<V>);

impl<V: Value> Visitor<'_> for Readable<V> {
    type Value = V;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "a {} as text", V::KIND)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<V, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<V, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<V, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<V, E> {
        // Up to 15 digits come back from a float as they were written.
        let text = number.to_string();
        if text.replace(['-', '.'], "").trim_start_matches('0').len() > f64::DIGITS as usize {
            return Err(E::custom(format_args!(
                "{text} may have lost digits, so put it in quotes"
            )));
        }
        self.visit_str(&text)
    }
}
