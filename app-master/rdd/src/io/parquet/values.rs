//! The kinds of column, and which types take each without loss.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::*;
use arrow_schema::{DataType, Field, TimeUnit};

use super::column::{Child, Column};
use super::footer::Mark;
use super::types::{Scalar, Type};
use crate::io::fields::Flaw;
use crate::values::Kind;

pub(super) enum Values {
    Null,
    Bool(BooleanArray),
    Integer(Int64Array),
    Unsigned(UInt64Array),
    F32(Float32Array),
    F64(Float64Array),
    Text(StringArray),
    Binary(BinaryArray),
    Fixed(FixedSizeBinaryArray),
    Uuid(FixedSizeBinaryArray),
    Date(Date32Array),
    /// In nanoseconds since midnight.
    Time(Int64Array),
    /// In units of `nanos` nanoseconds.
    Timestamp {
        counts: Int64Array,
        nanos: i64,
        utc: bool,
    },
    Int96(FixedSizeBinaryArray),
    /// With its scale.
    Decimal(Decimal128Array, u8),
    WideDecimal(Decimal256Array, u8),
    List(ListArray, Box<Column>),
    Map(MapArray, Box<[Column; 2]>),
    Struct(Vec<Child>),
}

fn widened<T: ArrowPrimitiveType<Native: Into<i64>>>(array: &ArrayRef, by: i64) -> Int64Array {
    array.as_primitive::<T>().unary(|number| number.into().saturating_mul(by))
}

impl Values {
    /// The file's own Arrow schema is not used, so there are no dictionaries, views or large arrays.
    pub(super) fn scalars(field: &Field, array: &ArrayRef) -> Result<Self, Flaw> {
        use DataType as D;
        use TimeUnit::{Microsecond, Millisecond, Nanosecond};
        let timestamp = |counts, nanos, zone: &Option<_>| Self::Timestamp {
            counts,
            nanos,
            utc: zone.is_some(),
        };
        Ok(match array.data_type() {
            D::Null => Self::Null,
            D::Boolean => Self::Bool(array.as_boolean().clone()),
            D::Int8 => Self::Integer(widened::<Int8Type>(array, 1)),
            D::Int16 => Self::Integer(widened::<Int16Type>(array, 1)),
            D::Int32 => Self::Integer(widened::<Int32Type>(array, 1)),
            D::Int64 => Self::Integer(array.as_primitive().clone()),
            D::UInt8 => Self::Integer(widened::<UInt8Type>(array, 1)),
            D::UInt16 => Self::Integer(widened::<UInt16Type>(array, 1)),
            D::UInt32 => Self::Integer(widened::<UInt32Type>(array, 1)),
            D::UInt64 => Self::Unsigned(array.as_primitive().clone()),
            D::Float16 => Self::F32(array.as_primitive::<Float16Type>().unary(f32::from)),
            D::Float32 => Self::F32(array.as_primitive().clone()),
            D::Float64 => Self::F64(array.as_primitive().clone()),
            D::Utf8 => Self::Text(array.as_string().clone()),
            D::Binary => Self::Binary(array.as_binary().clone()),
            D::FixedSizeBinary(width) => match (Mark::of(field), width) {
                (Some(Mark::Int96), 12) => Self::Int96(array.as_fixed_size_binary().clone()),
                (Some(Mark::Uuid), 16) => Self::Uuid(array.as_fixed_size_binary().clone()),
                _ => Self::Fixed(array.as_fixed_size_binary().clone()),
            },
            D::Date32 => Self::Date(array.as_primitive().clone()),
            D::Time32(Millisecond) => {
                Self::Time(widened::<Time32MillisecondType>(array, 1_000_000))
            }
            D::Time64(Microsecond) => Self::Time(widened::<Time64MicrosecondType>(array, 1000)),
            D::Time64(Nanosecond) => Self::Time(widened::<Time64NanosecondType>(array, 1)),
            D::Timestamp(Millisecond, zone) => {
                timestamp(widened::<TimestampMillisecondType>(array, 1), 1_000_000, zone)
            }
            D::Timestamp(Microsecond, zone) => {
                timestamp(widened::<TimestampMicrosecondType>(array, 1), 1000, zone)
            }
            D::Timestamp(Nanosecond, zone) => {
                timestamp(widened::<TimestampNanosecondType>(array, 1), 1, zone)
            }
            D::Decimal128(_, scale @ 0..) => {
                Self::Decimal(array.as_primitive().clone(), *scale as u8)
            }
            D::Decimal256(_, scale @ 0..) => {
                Self::WideDecimal(array.as_primitive().clone(), *scale as u8)
            }
            other => {
                return Err(Flaw::new(format_args!(
                    "its type, {other}, is not read: leave it out"
                )));
            }
        })
    }

    /// Whether that type takes these values. One that is too large or too fine is a bad record.
    pub(super) fn suit(&self, of: &Type) -> bool {
        use {Scalar as S, Values as V};
        let scalar = match (of, self) {
            (Type::Any(_), _) | (_, V::Null) => return true,
            (Type::List(_) | Type::Tuple(_), V::Binary(_) | V::Fixed(_) | V::Uuid(_)) => {
                let is_byte =
                    |of: &Type| matches!(of, Type::Scalar(S::Integer { bits: 8, signed: false }));
                return matches!(of, Type::List(item) if is_byte(item))
                    || matches!(of, Type::Tuple(items) if items.iter().all(is_byte));
            }
            (Type::Scalar(scalar), _) => scalar,
            _ => return false,
        };
        match self {
            V::Bool(_) => *scalar == S::Bool,
            V::Integer(_) | V::Unsigned(_) => {
                matches!(scalar, S::Integer { .. } | S::Float { .. } | S::Value(Kind::Decimal(_)))
            }
            V::F32(_) => matches!(scalar, S::Float { .. }),
            V::F64(_) => *scalar == S::Float { bits: 64 },
            V::Text(_) => matches!(scalar, S::Text | S::Bytes | S::Enum { .. } | S::Value(_)),
            V::Binary(_) | V::Fixed(_) | V::Uuid(_) => {
                matches!(scalar, S::Text | S::Bytes | S::Enum { .. })
            }
            V::Date(_) => matches!(scalar, S::Text | S::Value(Kind::Date | Kind::Timestamp)),
            V::Time(_) => *scalar == S::Text,
            V::Timestamp { .. } | V::Int96(_) => {
                matches!(scalar, S::Text | S::Value(Kind::Timestamp))
            }
            V::Decimal(_, scale) | V::WideDecimal(_, scale) => match scalar {
                S::Integer { .. } => *scale == 0,
                _ => matches!(scalar, S::Text | S::Value(Kind::Decimal(_))),
            },
            V::Null | V::List(..) | V::Map(..) | V::Struct(_) => false,
        }
    }

    /// What they are, and a type for them.
    pub(super) fn describe(&self) -> (String, String) {
        let (holds, cure) = match self {
            Self::Null => ("only nulls", "an `Option`"),
            Self::Bool(_) => ("booleans", "a `bool`"),
            Self::Integer(_) => ("integers", "an `i64`"),
            Self::Unsigned(_) => ("unsigned integers", "a `u64`"),
            Self::F32(_) => ("32-bit floats", "an `f32`"),
            Self::F64(_) => ("64-bit floats", "an `f64`"),
            Self::Text(_) => ("text", "a `String`"),
            Self::Binary(_) | Self::Fixed(_) => ("bytes", "`bobbin::Bytes`"),
            Self::Uuid(_) => ("UUIDs", "a `String`"),
            Self::Date(_) => ("dates", "a `Date`"),
            Self::Time(_) => ("times of day", "a `String`"),
            Self::Timestamp { .. } | Self::Int96(_) => ("timestamps", "a `Timestamp`"),
            Self::Decimal(_, scale) | Self::WideDecimal(_, scale) => {
                return (format!("decimals of scale {scale}"), format!("a `Decimal<{scale}>`"));
            }
            Self::List(..) => ("lists", "a `Vec`"),
            Self::Map(..) => ("maps", "a `HashMap` or a `BTreeMap`"),
            Self::Struct(_) => ("structs", "a struct"),
        };
        (holds.into(), cure.into())
    }
}
