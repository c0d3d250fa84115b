//! An instant.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use chrono::format::{Parsed, StrftimeItems};

use super::date::{OUT_OF_RANGE, spell};
use super::{Date, Kind, ParseError, digits};

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;
const TOO_FINE: &str = "it is finer than a microsecond, so read it as a String";
const FORM: &str = "write times as 2026-01-31T23:59:00Z, or read a String and give its format to \
                    `Timestamp::parse`";

/// An instant, to the microsecond, in the years 0 to 9999 of UTC.
///
/// As text it is RFC 3339. Reading also takes a space for the `T`, an offset such as `+01` or
/// `-0330`, no offset (which means UTC), no seconds, and a date alone.
///
/// ```
/// # use std::time::Duration;
/// let login: bobbin::Timestamp = "2026-02-01 00:30:00.25+01".parse()?;
/// assert_eq!(login.to_string(), "2026-01-31T23:30:00.250Z");
/// let later = login + Duration::from_secs(3600);
/// assert_eq!(later.date().to_string(), "2026-02-01");
/// assert_eq!(later.since(login), Some(Duration::from_secs(3600)));
/// # bobbin::Result::<()>::Ok(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The first instant of [`Date::MIN`].
    pub const MIN: Self = Self(Date::MIN.0 as i64 * DAY);
    /// The last microsecond of [`Date::MAX`].
    pub const MAX: Self = Self((Date::MAX.0 as i64 + 1) * DAY - 1);

    /// That time of that day in UTC, if a clock shows it.
    ///
    /// ```
    /// let noon = bobbin::Timestamp::from_date_hms("2026-01-31".parse()?, 12, 0, 0).unwrap();
    /// assert_eq!(noon.to_string(), "2026-01-31T12:00:00Z");
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn from_date_hms(date: Date, hour: u32, minute: u32, second: u32) -> Option<Self> {
        let seconds = || i64::from(hour * 3600 + minute * 60 + second);
        (hour < 24 && minute < 60 && second < 60)
            .then(|| Self(Self::from(date).0 + seconds() * SECOND))
    }

    /// So many seconds after 1970 began, if that is in range.
    ///
    /// ```
    /// let time = bobbin::Timestamp::from_unix_seconds(60).unwrap();
    /// assert_eq!((time.unix_seconds(), time.unix_micros()), (60, 60_000_000));
    /// ```
    pub fn from_unix_seconds(seconds: i64) -> Option<Self> {
        Self::from_unix_micros(seconds.checked_mul(SECOND)?)
    }

    /// So many microseconds after 1970 began, if that is in range.
    ///
    /// ```
    /// let time = bobbin::Timestamp::from_unix_micros(-1).unwrap();
    /// assert_eq!(time.to_string(), "1969-12-31T23:59:59.999999Z");
    /// ```
    #[inline]
    pub fn from_unix_micros(micros: i64) -> Option<Self> {
        (Self::MIN.0..=Self::MAX.0).contains(&micros).then_some(Self(micros))
    }

    /// Reads a time in another form, given by the `%` codes of `strftime`. With no `%z` it is UTC.
    ///
    /// ```
    /// let text = "31/Jan/2026:20:00:00 -0700";
    /// let time = bobbin::Timestamp::parse(text, "%d/%b/%Y:%H:%M:%S %z")?;
    /// assert_eq!(time.to_string(), "2026-02-01T03:00:00Z");
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn parse(text: &str, format: &str) -> Result<Self, ParseError> {
        let refuse = |why: &dyn fmt::Display| ParseError::new(text, Kind::Timestamp, why);
        // chrono skips a zone's name, which would move the time silently.
        if format.contains("%Z") {
            return Err(refuse(&"a zone's name (%Z) gives no offset, so use %z"));
        }
        let mut parsed = Parsed::new();
        let time = chrono::format::parse(&mut parsed, text, StrftimeItems::new(format))
            .and_then(|()| parsed.set_offset(parsed.offset().unwrap_or(0).into()))
            .and_then(|()| parsed.to_datetime())
            .map_err(|why| refuse(&format_args!("{why} for {format}")))?;
        if !time.timestamp_subsec_nanos().is_multiple_of(1000) {
            return Err(refuse(&TOO_FINE));
        }
        Self::from_unix_micros(time.timestamp_micros()).ok_or_else(|| refuse(&OUT_OF_RANGE))
    }

    /// The whole seconds since 1970 began, rounded down.
    #[inline]
    pub fn unix_seconds(self) -> i64 {
        self.0.div_euclid(SECOND)
    }

    /// The microseconds since 1970 began.
    #[inline]
    pub fn unix_micros(self) -> i64 {
        self.0
    }

    /// Its day in UTC.
    #[inline]
    pub fn date(self) -> Date {
        Date(self.0.div_euclid(DAY) as i32)
    }

    /// The time since midnight in UTC.
    ///
    /// ```
    /// let time: bobbin::Timestamp = "2026-01-31T14:30:00Z".parse()?;
    /// assert_eq!(time.time_of_day().as_secs() / 3600, 14);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn time_of_day(self) -> Duration {
        Duration::from_micros(self.0.rem_euclid(DAY) as u64)
    }

    /// The time that has passed since `earlier`, or `None` if that is in fact later.
    pub fn since(self, earlier: Self) -> Option<Duration> {
        u64::try_from(self.0 - earlier.0).ok().map(Duration::from_micros)
    }

    #[track_caller]
    fn moved(self, sign: i64, by: Duration) -> Self {
        let micros = i64::try_from(by.as_micros()).ok();
        match micros.and_then(|by| Self::from_unix_micros(self.0.checked_add(sign * by)?)) {
            Some(time) => time,
            None => panic!("can't move {self} by {by:?}: {OUT_OF_RANGE}"),
        }
    }

    fn from_iso(text: &[u8]) -> Result<Self, &'static str> {
        let (date, rest) = text.split_at(text.len().min(10));
        let date = Date::from_iso(date)?;
        let (hour, minute, rest) = match rest {
            [] => return Ok(date.into()),
            [b'T' | b't' | b' ', h1, h2, b':', m1, m2, rest @ ..] => ([*h1, *h2], [*m1, *m2], rest),
            _ => return Err(FORM),
        };
        let (second, (micros, zone)) = match rest {
            [b':', s1, s2, b'.', rest @ ..] => ([*s1, *s2], fraction(rest)?),
            [b':', s1, s2, zone @ ..] => ([*s1, *s2], (0, zone)),
            zone => (*b"00", (0, zone)),
        };
        let [hour, minute, second] = [hour, minute, second].map(|two| digits(&two).ok_or(FORM));
        let local = Self::from_date_hms(date, hour?, minute?, second?);
        let local = local.ok_or("a day has no such time")?;
        let offset = offset(zone).ok_or("its offset is not like Z, +01, -0330 or +05:45")?;
        Self::from_unix_micros(local.0 + micros - offset * SECOND).ok_or(OUT_OF_RANGE)
    }
}

/// The microseconds that the digits after a point stand for, and what follows them.
fn fraction(text: &[u8]) -> Result<(i64, &[u8]), &'static str> {
    let (all, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let (kept, finer) = all.split_at(all.len().min(6));
    if finer.iter().any(|digit| *digit != b'0') {
        return Err(TOO_FINE);
    }
    let number = digits(kept).filter(|_| !kept.is_empty()).ok_or(FORM)?;
    Ok((i64::from(number) * 10_i64.pow(6 - kept.len() as u32), rest))
}

/// The seconds by which a zone is ahead of UTC.
fn offset(zone: &[u8]) -> Option<i64> {
    let (sign, hours, rest) = match zone.strip_prefix(b" ").unwrap_or(zone) {
        b"" | b"Z" | b"z" | b"UTC" => return Some(0),
        [b'+', h1, h2, rest @ ..] => (1, digits(&[*h1, *h2])?, rest),
        [b'-', h1, h2, rest @ ..] => (-1, digits(&[*h1, *h2])?, rest),
        _ => return None,
    };
    let minutes = match rest {
        [] => 0,
        [b':', m1, m2] | [m1, m2] => digits(&[*m1, *m2])?,
        _ => return None,
    };
    (hours < 24 && minutes < 60).then(|| sign * i64::from(hours * 3600 + minutes * 60))
}

/// Midnight in UTC.
impl From<Date> for Timestamp {
    fn from(date: Date) -> Self {
        Self(i64::from(date.0) * DAY)
    }
}

/// Adds the whole microseconds. Panics if the result is out of range.
impl Add<Duration> for Timestamp {
    type Output = Self;

    #[track_caller]
    fn add(self, duration: Duration) -> Self {
        self.moved(1, duration)
    }
}

/// Subtracts the whole microseconds. Panics if the result is out of range.
impl Sub<Duration> for Timestamp {
    type Output = Self;

    #[track_caller]
    fn sub(self, duration: Duration) -> Self {
        self.moved(-1, duration)
    }
}

impl FromStr for Timestamp {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::from_iso(text.as_bytes()).map_err(|why| ParseError::new(text, Kind::Timestamp, why))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (time, mut text) = (self.time_of_day(), *b"T00:00:00.000000");
        let (seconds, micros) = (time.as_secs() as u32, time.subsec_micros());
        spell(seconds / 3600, &mut text[1..3]);
        spell(seconds / 60 % 60, &mut text[4..6]);
        spell(seconds % 60, &mut text[7..9]);
        spell(micros, &mut text[10..]);
        let length = match (micros, micros % 1000) {
            (0, _) => 9,
            (_, 0) => 13,
            _ => 16,
        };
        let time = str::from_utf8(&text[..length]).expect("ASCII");
        match out.width() {
            Some(_) => out.pad(&format!("{}{time}Z", self.date())),
            None => write!(out, "{}{time}Z", self.date()),
        }
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
