//! Sums, products and quotients of decimals.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Neg, Sub, SubAssign};

use super::Decimal;
use super::decimal::TEN_TO;
use sealed::{Divisor, Times};

mod sealed {
    /// Names the scale of a product, which stable Rust can't compute in a type.
    #[diagnostic::on_unimplemented(message = "each factor's scale is at most 19: `round` it first")]
    pub trait Times<const OTHER: u8> {
        type Product;

        fn product(units: Option<i128>) -> Self::Product;
    }

    #[diagnostic::on_unimplemented(message = "a Decimal is divided by a Decimal or an integer")]
    pub trait Divisor {
        fn units_and_scale(self) -> (i128, u8);
    }
}

impl<const SCALE: u8> Decimal<SCALE> {
    /// The same number at another scale. A half is rounded away from zero, as in SQL.
    ///
    /// ```
    /// let rate: bobbin::Decimal<3> = "-0.125".parse()?;
    /// assert_eq!(rate.round::<2>().to_string(), "-0.13");
    /// assert_eq!(rate.round::<4>().to_string(), "-0.1250");
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn round<const TO: u8>(self) -> Decimal<TO> {
        self.divided_by(1)
    }

    /// The quotient by an integer or a decimal, to `TO` places. A half is rounded away from zero.
    /// Panics if the divisor is zero.
    ///
    /// ```
    /// let (sum, count) = (bobbin::Decimal::<2>::from(20), 3_u64);
    /// assert_eq!(sum.divided_by::<4>(count).to_string(), "6.6667");
    /// ```
    #[must_use]
    #[track_caller]
    pub fn divided_by<const TO: u8>(self, divisor: impl Divisor) -> Decimal<TO> {
        let (divisor, scale) = divisor.units_and_scale();
        assert!(divisor != 0, "a Decimal was divided by zero");
        let shift = i32::from(TO) + i32::from(scale) - i32::from(SCALE);
        let size = quotient(self.0.unsigned_abs(), divisor.unsigned_abs(), shift);
        let size = size.and_then(|size| i128::try_from(size).ok());
        Decimal::checked(size.map(|size| size * self.0.signum() * divisor.signum()))
    }

    /// The number without its sign.
    ///
    /// ```
    /// assert_eq!(bobbin::Decimal::<1>::from(-2).abs().to_string(), "2.0");
    /// ```
    #[must_use]
    pub fn abs(self) -> Self {
        Self(self.0.abs())
    }

    #[inline]
    #[track_caller]
    fn checked(units: Option<i128>) -> Self {
        match units.and_then(Self::from_units) {
            Some(decimal) => decimal,
            None => panic!("a Decimal<{SCALE}> overflowed its 38 digits"),
        }
    }
}

/// `dividend * 10^shift / divisor`, with a half rounded up. The product may exceed 128 bits.
fn quotient(dividend: u128, divisor: u128, shift: i32) -> Option<u128> {
    let (mut whole, mut rest) = (dividend / divisor, dividend % divisor);
    if shift < 0 {
        // The half is a whole number here, so `rest` can't tip the balance.
        let unit = TEN_TO[shift.unsigned_abs() as usize] as u128;
        return Some(whole / unit + u128::from(whole % unit >= unit / 2));
    }
    for _ in 0..shift {
        // Ten times the rest may not fit, but twice the divisor does.
        let (digit, next) = match rest.checked_mul(10) {
            Some(tenfold) => (tenfold / divisor, tenfold % divisor),
            None => (0..10).fold((0, 0), |(digit, sum), _| {
                (digit + (sum + rest) / divisor, (sum + rest) % divisor)
            }),
        };
        (whole, rest) = (whole.checked_mul(10)?.checked_add(digit)?, next);
    }
    whole.checked_add(u128::from(rest >= divisor - rest))
}

#[inline]
fn product(a: i128, b: i128) -> Option<i128> {
    match (i64::try_from(a), i64::try_from(b)) {
        // One instruction, and it can't overflow.
        (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
        _ => a.checked_mul(b),
    }
}

macro_rules! products {
    ($($scale:literal)*) => { products!(@rows [$($scale)*] $($scale)*); };
    (@rows $all:tt $($a:literal)*) => { $(products!(@row $a $all);)* };
    (@row $a:literal [$($b:literal)*]) => {$(
        #[doc(hidden)]
        impl Times<$b> for Decimal<$a> {
            type Product = Decimal<{ $a + $b }>;

            #[inline]
            #[track_caller]
            fn product(units: Option<i128>) -> Self::Product {
                Decimal::checked(units)
            }
        }
    )*};
}
products!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19);

impl<const A: u8, const B: u8> Mul<Decimal<B>> for Decimal<A>
where
    Self: Times<B>,
{
    type Output = <Self as Times<B>>::Product;

    #[inline]
    #[track_caller]
    fn mul(self, other: Decimal<B>) -> Self::Output {
        <Self as Times<B>>::product(product(self.0, other.0))
    }
}

macro_rules! operators {
    ($($name:ident $method:ident: $left:ty, $right:ty, |$a:ident, $b:ident| $units:expr;)*) => {$(
        impl<const SCALE: u8> $name<$right> for $left {
            type Output = Decimal<SCALE>;

            #[inline]
            #[track_caller]
            fn $method(self, other: $right) -> Decimal<SCALE> {
                let ($a, $b) = (self, other);
                Decimal::checked($units)
            }
        }
    )*};
}
operators! {
    Add add: Decimal<SCALE>, Decimal<SCALE>, |a, b| a.0.checked_add(b.0);
    Add add: Decimal<SCALE>, i64, |a, b| a.0.checked_add(Self::from(b).0);
    Add add: i64, Decimal<SCALE>, |a, b| Decimal::<SCALE>::from(a).0.checked_add(b.0);
    Sub sub: Decimal<SCALE>, Decimal<SCALE>, |a, b| a.0.checked_sub(b.0);
    Sub sub: Decimal<SCALE>, i64, |a, b| a.0.checked_sub(Self::from(b).0);
    Sub sub: i64, Decimal<SCALE>, |a, b| Decimal::<SCALE>::from(a).0.checked_sub(b.0);
    Mul mul: Decimal<SCALE>, i64, |a, b| product(a.0, b.into());
    Mul mul: i64, Decimal<SCALE>, |a, b| product(a.into(), b.0);
}

impl<const SCALE: u8> AddAssign for Decimal<SCALE> {
    #[inline]
    #[track_caller]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl<const SCALE: u8> SubAssign for Decimal<SCALE> {
    #[inline]
    #[track_caller]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl<const SCALE: u8> Neg for Decimal<SCALE> {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl<const SCALE: u8> Sum for Decimal<SCALE> {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::ZERO, Add::add)
    }
}

impl<'a, const SCALE: u8> Sum<&'a Self> for Decimal<SCALE> {
    fn sum<I: Iterator<Item = &'a Self>>(terms: I) -> Self {
        terms.copied().sum()
    }
}

impl<const SCALE: u8> Divisor for Decimal<SCALE> {
    fn units_and_scale(self) -> (i128, u8) {
        (self.0, SCALE)
    }
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        /// Panics if the result has over 38 digits, which takes a scale above 18.
        impl<const SCALE: u8> From<$integer> for Decimal<SCALE> {
            #[inline]
            #[track_caller]
            fn from(whole: $integer) -> Self {
                Self::checked(product(whole as i128, TEN_TO[usize::from(SCALE)]))
            }
        }

        impl Divisor for $integer {
            fn units_and_scale(self) -> (i128, u8) {
                (self as i128, 0)
            }
        }
    )*};
}
integers!(i8 i16 i32 i64 u8 u16 u32 u64 usize);
