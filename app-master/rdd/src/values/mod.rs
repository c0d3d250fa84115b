//! Dates, times and decimals, which every file format knows.

mod arithmetic;
mod date;
mod decimal;
mod serial;
mod timestamp;

use std::fmt;

pub use date::Date;
pub use decimal::Decimal;
#[cfg(feature = "parquet")]
pub(crate) use decimal::TEN_TO;
pub(crate) use serial::Kind;
pub use timestamp::Timestamp;

/// Why a text is not a [`Date`], a [`Timestamp`] or a [`Decimal`].
///
/// ```
/// let error = "01/02/2024".parse::<bobbin::Date>().unwrap_err();
/// assert!(error.to_string().contains("either could be the month"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError(String);

impl ParseError {
    #[cold]
    fn new(text: &str, kind: Kind, why: impl fmt::Display) -> Self {
        let cut = if text.chars().count() > 60 { "..." } else { "" };
        let text: String = text.chars().take(60).collect();
        Self(format!("{text:?}{cut} is not a {kind}: {why}"))
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for ParseError {}

/// The number that these few digits spell, if they are all digits.
#[inline]
fn digits(text: &[u8]) -> Option<u32> {
    let next = |sum, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + u32::from(byte - b'0'));
    text.iter().try_fold(0, next)
}
