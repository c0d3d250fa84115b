//! A day of the calendar.

use std::fmt;
use std::str::FromStr;

use chrono::{Datelike, NaiveDate};

use super::{Kind, ParseError, digits};

pub(super) const OUT_OF_RANGE: &str = "it is outside the years 0 to 9999";

/// A day of the Gregorian calendar, in the years 0 to 9999. As text it is `2026-01-31`.
///
/// ```
/// let shipped: bobbin::Date = "1998-12-01".parse()?;
/// assert_eq!(shipped.add_days(-90).to_string(), "1998-09-02");
/// assert_eq!((shipped.year(), shipped.month(), shipped.day()), (1998, 12, 1));
/// # bobbin::Result::<()>::Ok(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Date(pub(super) i32);

impl Date {
    /// 0000-01-01.
    pub const MIN: Self = Self(-719_528);
    /// 9999-12-31.
    pub const MAX: Self = Self(2_932_896);

    /// That day, if there is one.
    ///
    /// ```
    /// # use bobbin::Date;
    /// assert!(Date::from_ymd(2024, 2, 29).is_some());
    /// assert!(Date::from_ymd(2026, 2, 29).is_none());
    /// ```
    pub fn from_ymd(year: i32, month: u32, day: u32) -> Option<Self> {
        Self::from_unix_days(NaiveDate::from_ymd_opt(year, month, day)?.to_epoch_days())
    }

    /// The day so long after 1970-01-01, if it is in range.
    ///
    /// ```
    /// # use bobbin::Date;
    /// assert_eq!(Date::from_unix_days(31), Date::from_ymd(1970, 2, 1));
    /// ```
    #[inline]
    pub fn from_unix_days(days: i32) -> Option<Self> {
        (Self::MIN.0..=Self::MAX.0).contains(&days).then_some(Self(days))
    }

    /// Reads a date in another form, given by the `%` codes of `strftime`.
    ///
    /// ```
    /// let date = bobbin::Date::parse("01/02/2024", "%d/%m/%Y")?;
    /// assert_eq!(date.to_string(), "2024-02-01");
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn parse(text: &str, format: &str) -> Result<Self, ParseError> {
        let date = NaiveDate::parse_from_str(text, format)
            .map_err(|why| ParseError::new(text, Kind::Date, format_args!("{why} for {format}")))?;
        Self::from_unix_days(date.to_epoch_days())
            .ok_or_else(|| ParseError::new(text, Kind::Date, OUT_OF_RANGE))
    }

    /// The days since 1970-01-01. The difference of two is the days between them.
    ///
    /// ```
    /// assert_eq!("1969-12-31".parse::<bobbin::Date>().unwrap().unix_days(), -1);
    /// ```
    #[inline]
    pub fn unix_days(self) -> i32 {
        self.0
    }

    /// The year.
    pub fn year(self) -> i32 {
        self.civil().year()
    }

    /// The month, from 1 to 12.
    pub fn month(self) -> u32 {
        self.civil().month()
    }

    /// The day of the month, from 1.
    pub fn day(self) -> u32 {
        self.civil().day()
    }

    /// The day so much later, or earlier if `days` is negative. Panics if that is out of range.
    ///
    /// ```
    /// # use bobbin::Date;
    /// assert_eq!(Date::MAX.add_days(-31).to_string(), "9999-11-30");
    /// ```
    #[must_use]
    #[track_caller]
    pub fn add_days(self, days: i32) -> Self {
        match self.0.checked_add(days).and_then(Self::from_unix_days) {
            Some(date) => date,
            None => panic!("can't add {days} days to {self}: {OUT_OF_RANGE}"),
        }
    }

    fn civil(self) -> NaiveDate {
        NaiveDate::from_epoch_days(self.0).expect("a Date is within chrono's range")
    }

    pub(super) fn from_iso(text: &[u8]) -> Result<Self, &'static str> {
        if let [year @ .., b'-', m1, m2, b'-', d1, d2] = text
            && year.len() == 4
            && let Some(year) = digits(year)
            && let Some((month, day)) = digits(&[*m1, *m2]).zip(digits(&[*d1, *d2]))
        {
            return Self::from_ymd(year as i32, month, day).ok_or("the calendar has no such day");
        }
        let first = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        Err(match (first, text.get(first)) {
            (1 | 2, Some(b'/' | b'.' | b'-')) => {
                "it begins with two short numbers, and either could be the month. Write dates as \
                 2026-01-31, or read a String and give its format to `Date::parse`"
            }
            _ => "write dates as 2026-01-31, or read a String and give its format to `Date::parse`",
        })
    }
}

impl FromStr for Date {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::from_iso(text.as_bytes()).map_err(|why| match text.parse::<super::Timestamp>() {
            Ok(_) => ParseError::new(text, Kind::Date, "it has a time of day, so use a Timestamp"),
            Err(_) => ParseError::new(text, Kind::Date, why),
        })
    }
}

impl fmt::Display for Date {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (date, mut text) = (self.civil(), *b"0000-00-00");
        spell(date.year() as u32, &mut text[..4]);
        spell(date.month(), &mut text[5..7]);
        spell(date.day(), &mut text[8..]);
        out.pad(str::from_utf8(&text).expect("ASCII"))
    }
}

impl fmt::Debug for Date {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

/// Fills `text` with the last digits of `number`.
pub(super) fn spell(mut number: u32, text: &mut [u8]) {
    for digit in text.iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
}
