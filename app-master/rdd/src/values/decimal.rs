//! An exact number with a fixed count of decimal places, and its text.

use std::fmt;
use std::str::FromStr;

use super::{Kind, ParseError};

/// The most digits in a decimal, as in Parquet's and SQL's 128-bit ones.
pub(super) const DIGITS: u8 = 38;

/// The powers of ten.
pub(crate) const TEN_TO: [i128; DIGITS as usize + 1] = {
    let (mut powers, mut next) = ([1; DIGITS as usize + 1], 1);
    while next < powers.len() {
        powers[next] = powers[next - 1] * 10;
        next += 1;
    }
    powers
};

/// An exact number of up to 38 digits, `SCALE` of them after the point: SQL's `DECIMAL(38, SCALE)`.
///
/// `+` and `-` take the same scale or an `i64`. `*` takes an `i64` or another scale (each up to 19),
/// and the product's scale is the sum of the two, so it is exact too. Only [`round`](Self::round)
/// and [`divided_by`](Self::divided_by) round. A result of over 38 digits panics, in release builds
/// too, which fails the job.
///
/// ```
/// use bobbin::Decimal;
///
/// let price: Decimal<2> = "19.99".parse()?;
/// let discount: Decimal<2> = "0.05".parse()?;
/// let charge: Decimal<4> = price * (1 - discount);
/// assert_eq!(charge.to_string(), "18.9905");
/// assert_eq!(charge.round::<2>().to_string(), "18.99");
/// assert!("0.125".parse::<Decimal<2>>().is_err());
/// # bobbin::Result::<()>::Ok(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Decimal<const SCALE: u8>(pub(super) i128);

impl<const SCALE: u8> Decimal<SCALE> {
    /// Zero.
    pub const ZERO: Self = Self(0);

    pub(super) const KIND: Kind = {
        assert!(SCALE <= DIGITS, "a Decimal's scale is at most 38");
        Kind::Decimal(SCALE)
    };

    /// So many units of the last place, if that is at most 38 digits.
    ///
    /// ```
    /// let price = bobbin::Decimal::<2>::from_units(1999).unwrap();
    /// assert_eq!((price.to_string().as_str(), price.units()), ("19.99", 1999));
    /// ```
    #[inline]
    pub const fn from_units(units: i128) -> Option<Self> {
        let _ = Self::KIND;
        if units.unsigned_abs() < TEN_TO[DIGITS as usize] as u128 {
            Some(Self(units))
        } else {
            None
        }
    }

    /// The number without its point: the cents of a `Decimal<2>`.
    #[inline]
    pub const fn units(self) -> i128 {
        self.0
    }

    /// The nearest `f64`.
    ///
    /// ```
    /// assert_eq!("0.10".parse::<bobbin::Decimal<2>>().unwrap().to_f64(), 0.1);
    /// ```
    pub fn to_f64(self) -> f64 {
        // Both are then exact as floats, so that the division rounds once.
        if self.0.unsigned_abs() < 1 << 53 && SCALE <= 22 {
            return self.0 as i64 as f64 / TEN_TO[usize::from(SCALE)] as f64;
        }
        self.to_string().parse().expect("a decimal's text is a float's")
    }
}

/// The units of the number in `text`, at `scale`.
fn parse(text: &str, scale: u8) -> Result<i128, &'static str> {
    const FORM: &str = "write it as -1234.5, with a point and no separators or symbols";
    const LONG: &str = "it has more than 38 digits at this scale";
    let (negative, number) = match text.as_bytes() {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] | rest => (false, rest),
    };
    // Zeros wait until another digit follows, so that any number of them may end the text.
    let (mut units, mut zeros, mut shift) = (0_i128, 0, i64::from(scale));
    let (mut point, mut any) = (false, false);
    let raised = |units: i128, by: i64| match usize::try_from(by).ok().filter(|by| *by < 39) {
        _ if units == 0 => Ok(0),
        Some(by) if units < TEN_TO[38 - by] => Ok(units * TEN_TO[by]),
        _ => Err(LONG),
    };
    for (at, byte) in number.iter().enumerate() {
        match byte {
            b'0'..=b'9' => {
                (any, zeros, shift) = (true, zeros + 1, shift - i64::from(point));
                if *byte != b'0' {
                    (units, zeros) = (raised(units, zeros)? + i128::from(byte - b'0'), 0);
                }
            }
            b'.' if !point => point = true,
            b'e' | b'E' => {
                let exponent = &text[text.len() - number.len() + at + 1..];
                shift += i64::from(exponent.parse::<i32>().map_err(|_| FORM)?);
                break;
            }
            _ => return Err(FORM),
        }
    }
    match shift + zeros {
        _ if !any => Err(FORM),
        ..0 if units != 0 => Err("it has more decimal places, so use a larger scale"),
        by => raised(units, by).map(|units| if negative { -units } else { units }),
    }
}

/// Writes `units` with a point before its last `scale` digits.
fn show(units: i128, scale: u8, out: &mut fmt::Formatter<'_>) -> fmt::Result {
    let (mut text, mut rest, scale) = ([b'0'; 42], units.unsigned_abs(), usize::from(scale));
    let (mut start, point) = (text.len(), text.len() - 1 - scale);
    while rest > 0 || start > point - usize::from(scale > 0) {
        start -= 1;
        if start == point && scale > 0 {
            text[start] = b'.';
        } else if let Ok(small) = u64::try_from(rest) {
            // A division of 128 bits is many times slower.
            (text[start], rest) = (b'0' + (small % 10) as u8, (small / 10).into());
        } else {
            (text[start], rest) = (b'0' + (rest % 10) as u8, rest / 10);
        }
    }
    out.pad_integral(units >= 0, "", str::from_utf8(&text[start..]).expect("ASCII"))
}

/// Takes `-12.5`, `.5` and `1.25E+3`. More places than the scale are an error, unless they are zeros.
impl<const SCALE: u8> FromStr for Decimal<SCALE> {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        parse(text, SCALE).map(Self).map_err(|why| ParseError::new(text, Self::KIND, why))
    }
}

/// Shows all `SCALE` places, whatever the format's precision: [`Decimal::round`] gives fewer.
impl<const SCALE: u8> fmt::Display for Decimal<SCALE> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let _ = Self::KIND;
        show(self.0, SCALE, out)
    }
}

impl<const SCALE: u8> fmt::Debug for Decimal<SCALE> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
