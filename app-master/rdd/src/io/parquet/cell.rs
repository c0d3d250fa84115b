//! One value of a column, converted exactly or not at all.

use std::borrow::Cow;

use arrow_array::types::Decimal256Type;
use arrow_array::{Array, ArrowPrimitiveType};
use chrono::{DateTime, NaiveDate, NaiveTime};

use super::column::Column;
use super::values::Values;
use crate::io::fields::Flaw;
use crate::values::{Kind, TEN_TO};

type Wide = <Decimal256Type as ArrowPrimitiveType>::Native;

const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;
/// The Julian day of 1970-01-01, from which an INT96 counts.
const EPOCH: i128 = 2_440_588;

#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub(super) column: &'a Column,
    pub(super) row: usize,
}

impl<'a> Cell<'a> {
    #[inline]
    pub(super) fn is_null(self) -> bool {
        matches!(self.column.values, Values::Null)
            || self.column.nulls.as_ref().is_some_and(|array| array.is_null(self.row))
    }

    /// Its column's values, unless it is null.
    #[inline]
    pub(super) fn values(self) -> Result<&'a Values, Flaw> {
        match self.is_null() {
            true => Err(Flaw::new("it is null: if it may be, make the field an `Option`")),
            false => Ok(&self.column.values),
        }
    }

    #[cold]
    pub(super) fn is_not(self, wanted: impl std::fmt::Display) -> Flaw {
        let (holds, cure) = self.column.values.describe();
        Flaw::new(format_args!("it holds {holds}, not {wanted}: make the field {cure}"))
    }

    /// The number that has `scale` places, without its point.
    #[inline]
    fn units(self, scale: u8) -> Result<i128, Flaw> {
        let (units, own) = match self.values()? {
            Values::Decimal(array, own) => (array.value(self.row), *own),
            Values::Integer(array) => (array.value(self.row).into(), 0),
            Values::Unsigned(array) => (array.value(self.row).into(), 0),
            Values::WideDecimal(array, own) => {
                return self.rescaled(array.value(self.row), *own, scale);
            }
            _ => return Err(self.is_not("exact numbers")),
        };
        if own == scale { Ok(units) } else { self.rescaled(Wide::from_i128(units), own, scale) }
    }

    fn rescaled(self, units: Wide, from: u8, to: u8) -> Result<i128, Flaw> {
        let factor = match TEN_TO.get(usize::from(from.abs_diff(to))) {
            Some(factor) => Some(Wide::from_i128(*factor)),
            None => Wide::from_i128(10).checked_pow(from.abs_diff(to).into()),
        };
        let unfit = |why: &str| {
            Flaw::new(format_args!("{} {why}", self.text().unwrap_or("the number".into())))
        };
        let exact = match factor {
            Some(by) if from <= to => units.checked_mul(by),
            Some(by) if units % by == Wide::ZERO => Some(units / by),
            _ => return Err(unfit("has more decimal places than the field: use a larger scale")),
        };
        exact.and_then(Wide::to_i128).ok_or_else(|| {
            unfit("has more than 38 digits at the field's scale: use a smaller scale or a `String`")
        })
    }

    #[inline]
    pub(super) fn integer<N: TryFrom<i128>>(self) -> Result<N, Flaw> {
        let number = self.units(0)?;
        N::try_from(number).map_err(|_| beyond(number, std::any::type_name::<N>()))
    }

    /// A float of no more `digits` in binary than those.
    #[inline]
    pub(super) fn float(self, digits: u32) -> Result<f64, Flaw> {
        match self.values()? {
            Values::F64(array) if digits == f64::MANTISSA_DIGITS => Ok(array.value(self.row)),
            Values::F32(array) => Ok(array.value(self.row).into()),
            Values::Integer(_) | Values::Unsigned(_) => match self.units(0)? {
                number if number.unsigned_abs() <= 1 << digits => Ok(number as f64),
                number => Err(beyond(number, "the integers that this float holds")),
            },
            _ => Err(self.is_not("floats of this size")),
        }
    }

    /// The nanoseconds since 1970, which in an INT96 may be more than 64 bits hold.
    #[inline]
    fn nanos(self) -> Result<i128, Flaw> {
        match self.values()? {
            Values::Timestamp { counts, nanos, .. } => {
                Ok(i128::from(counts.value(self.row)) * i128::from(*nanos))
            }
            Values::Date(array) => Ok(i128::from(array.value(self.row)) * DAY),
            Values::Int96(array) => {
                let (time, day) = array.value(self.row).split_at(8);
                let time = i64::from_le_bytes(time.try_into().expect("8 bytes"));
                let day = i32::from_le_bytes(day.try_into().expect("4 more"));
                Ok((i128::from(day) - EPOCH) * DAY + i128::from(time))
            }
            _ => Err(self.is_not("timestamps")),
        }
    }

    /// The integer that a value of this kind is made of.
    #[inline]
    pub(super) fn value(self, kind: Kind) -> Result<i128, Flaw> {
        match (kind, self.values()?) {
            (Kind::Decimal(scale), _) => self.units(scale),
            (Kind::Date, Values::Date(array)) => Ok(array.value(self.row).into()),
            (Kind::Date, _) => Err(self.is_not("dates")),
            (Kind::Timestamp, Values::Timestamp { counts, nanos: 1000, .. }) => {
                Ok(counts.value(self.row).into())
            }
            (Kind::Timestamp, _) => match self.nanos()? {
                nanos if nanos % 1000 == 0 => Ok(nanos / 1000),
                _ => Err(Flaw::new(format_args!(
                    "{} is finer than a Timestamp's microseconds: make the field a `String`",
                    self.text()?
                ))),
            },
        }
    }

    #[inline]
    pub(super) fn bytes(self) -> Result<&'a [u8], Flaw> {
        match self.values()? {
            Values::Binary(array) => Ok(array.value(self.row)),
            Values::Fixed(array) | Values::Uuid(array) => Ok(array.value(self.row)),
            Values::Text(array) => Ok(array.value(self.row).as_bytes()),
            _ => Err(self.is_not("bytes")),
        }
    }

    #[inline]
    pub(super) fn text(self) -> Result<Cow<'a, str>, Flaw> {
        match self.values()? {
            Values::Text(array) => Ok(array.value(self.row).into()),
            // Older writers don't mark their text as such.
            Values::Binary(_) | Values::Fixed(_) => match str::from_utf8(self.bytes()?) {
                Ok(text) => Ok(text.into()),
                Err(_) => Err(self.is_not("UTF-8")),
            },
            _ => self.spelled().map(Cow::Owned),
        }
    }

    /// The usual text of a value that has one, for a `String` or another crate's type to take.
    fn spelled(self) -> Result<String, Flaw> {
        let split = |nanos: i128| (nanos.div_euclid(SECOND), nanos.rem_euclid(SECOND) as u32);
        let instant = |utc: bool| -> Result<_, Flaw> {
            let (seconds, nanos) = split(self.nanos()?);
            let time = seconds.try_into().ok().and_then(|at| DateTime::from_timestamp(at, nanos));
            Ok(time.map(|time| format!("{:?}{}", time.naive_utc(), if utc { "Z" } else { "" })))
        };
        let text = match self.values()? {
            Values::Date(array) => {
                NaiveDate::from_epoch_days(array.value(self.row)).map(|date| date.to_string())
            }
            Values::Time(array) => {
                let (seconds, nanos) = split(array.value(self.row).into());
                let time = |at| NaiveTime::from_num_seconds_from_midnight_opt(at, nanos);
                seconds.try_into().ok().and_then(time).map(|time| time.to_string())
            }
            Values::Timestamp { utc, .. } => instant(*utc)?,
            Values::Int96(_) => instant(true)?,
            Values::Decimal(array, scale) => Some(pointed(&array.value(self.row), *scale)),
            Values::WideDecimal(array, scale) => Some(pointed(&array.value(self.row), *scale)),
            Values::Uuid(array) => {
                let bits = u128::from_be_bytes(array.value(self.row).try_into().expect("16 bytes"));
                let mut text = format!("{bits:032x}");
                [20, 16, 12, 8].into_iter().for_each(|at| text.insert(at, '-'));
                Some(text)
            }
            _ => return Err(self.is_not("text")),
        };
        text.ok_or_else(|| Flaw::new("it is beyond any calendar or clock"))
    }
}

#[cold]
fn beyond(number: i128, range: &str) -> Flaw {
    Flaw::new(format_args!("{number} is out of the range of {range}: give the field a wider type"))
}

fn pointed(units: &dyn std::fmt::Display, scale: u8) -> String {
    let (units, scale) = (units.to_string(), usize::from(scale));
    let (sign, digits) = units.split_at(usize::from(units.starts_with('-')));
    let mut text = format!("{sign}{digits:0>width$}", width = scale + 1);
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    text
}
