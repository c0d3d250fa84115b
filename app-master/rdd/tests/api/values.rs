//! Dates, times and decimals.

use std::panic::catch_unwind;
use std::time::Duration;

use bobbin::{Date, Decimal, Timestamp};
use proptest::prelude::*;

use crate::{local, seeded};

const MOST: i128 = 10_i128.pow(38) - 1;

fn units<const SCALE: u8>(units: i128) -> Decimal<SCALE> {
    Decimal::from_units(units).unwrap()
}

#[track_caller]
fn assert_refused<T>(cases: &[(&str, &str)])
where
    T: std::str::FromStr<Err = bobbin::ParseError> + std::fmt::Debug,
{
    for (text, why) in cases {
        let error = text.parse::<T>().expect_err(text).to_string();
        assert!(error.contains(why), "{why:?} is not in: {error}");
    }
}

#[test]
fn a_date_is_iso_and_nothing_is_guessed() {
    assert_eq!(format!("{} {}", Date::MIN, Date::MAX), "0000-01-01 9999-12-31");
    assert_eq!((Date::from_ymd(10_000, 1, 1), Date::from_ymd(-1, 12, 31)), (None, None));
    assert_refused::<Date>(&[
        ("01/02/2024", "either could be the month"),
        ("1.2.24", "either could be the month"),
        ("2026-02-29", "no such day"),
        ("2026-01-31 10:00:00", "use a Timestamp"),
        ("20260131", "2026-01-31"),
        ("2026-1-31", "2026-01-31"),
        ("", "2026-01-31"),
    ]);
    assert!(catch_unwind(|| Date::MAX.add_days(1)).is_err());
}

#[test]
fn a_timestamp_is_read_as_each_engine_writes_it() {
    for text in [
        "2026-01-31T23:00:00Z",
        "2026-01-31 23:00:00",
        "2026-01-31 23:00",
        "2026-01-31 23:00:00+00",
        "2026-01-31 23:00:00.000000000Z",
        "2026-01-31 23:00:00 UTC",
        "2026-02-01T00:00:00.000+01:00",
        "2026-01-31 19:30:00.000000-0330",
    ] {
        assert_eq!(text.parse::<Timestamp>().unwrap().unix_seconds(), 1_769_900_400, "{text}");
    }
    assert_refused::<Timestamp>(&[
        ("2026-01-31 23:00:00.0000001", "finer than a microsecond"),
        ("2026-01-31 24:00:00", "no such time"),
        ("2026-01-31 11:00:00 PM", "offset"),
        ("2026-01-31 23:00:00 CET", "offset"),
        ("2026-01-31 23:00:00.", "write times as"),
        ("01/02/2024 10:00", "either could be the month"),
        ("9999-12-31 23:00:00-02", "outside the years"),
        ("1769900400", "2026-01-31"),
    ]);
    assert!(Timestamp::parse("2026-01-31 23:00 CET", "%F %R %Z").is_err());
    assert_eq!(Timestamp::parse("31.1.2026 23:00", "%d.%m.%Y %R"), "2026-01-31 23:00".parse());
    assert!(catch_unwind(|| Timestamp::MIN - Duration::from_micros(1)).is_err());
    assert!(catch_unwind(|| Timestamp::MIN + Duration::MAX).is_err());
}

#[test]
fn a_decimal_is_read_exactly_or_refused() {
    let zeros = format!("{0}1.5{0}", "0".repeat(50));
    for (text, cents) in [
        ("-.5", -50),
        ("+7.", 700),
        ("1.25E+3", 125_000),
        ("1200e-4", 12),
        ("0E-18", 0),
        (&zeros, 150),
    ] {
        assert_eq!(text.parse(), Ok(units::<2>(cents)), "{text}");
    }
    assert_refused::<Decimal<2>>(&[
        ("0.125", "more decimal places"),
        ("1e-2147483648", "more decimal places"),
        ("1e36", "38 digits"),
        ("1e2147483647", "38 digits"),
        ("1,234.5", "no separators"),
        ("1.2.3", "no separators"),
        ("NaN", "no separators"),
        ("-", "no separators"),
        ("e1", "no separators"),
    ]);
    let shown = format!("{:>7}|{}|{}", units::<2>(-5), units::<0>(0), units::<38>(1));
    assert_eq!(shown, format!("  -0.05|0|0.{}1", "0".repeat(37)));
}

#[test]
fn decimal_arithmetic_is_exact_and_never_wraps() {
    let (price, discount, tax) = (units::<2>(2_116_823), units::<2>(4), units::<2>(2));
    assert_eq!((price * (1 - discount) * (1 + tax)).to_string(), "20727.930816");
    assert_eq!([price, -price * 3].iter().sum::<Decimal<2>>(), -2 * price);
    // Each step of these divisions is beyond 128 bits.
    assert_eq!(units::<0>(MOST / 3).divided_by::<38>(units::<0>(MOST)), units(MOST / 3));
    assert_eq!(units::<38>(MOST).round::<0>(), 1.into());
    let overflows: [fn() -> Decimal<2>; 6] = [
        || units(MOST) + units(1),
        || units(-MOST) - units(MOST),
        || units::<1>(1 << 64) * units::<1>(1 << 64),
        || units::<0>(MOST).round(),
        || units::<2>(1).divided_by(0),
        || [units(MOST); 2].into_iter().sum(),
    ];
    assert!(overflows.into_iter().all(|overflow| catch_unwind(overflow).is_err()));
}

#[test]
fn values_are_text_in_json_and_no_number_is_taken_for_days() {
    let values = (Date::MAX, Timestamp::default(), units::<2>(1050));
    let json = r#"["9999-12-31","1970-01-01T00:00:00Z","10.50"]"#;
    assert_eq!(serde_json::to_string(&values).unwrap(), json);
    assert_eq!(serde_json::from_str::<(_, _, _)>(json).ok(), Some(values));
    assert_eq!(serde_json::from_str("[10.5, 3]").ok(), Some([values.2, 3.into()]));
    assert!(serde_json::from_str::<Decimal<2>>("12345678901234567.89").is_err());
    assert!(serde_json::from_str::<Date>("20260131").is_err());

    assert_eq!(postcard::to_stdvec(&values).unwrap().len(), 4 + 1 + 2);
    let shuffled = local().parallelize([values; 3], 2).distinct();
    assert_eq!(shuffled.collect().unwrap(), [values]);
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn values_come_back_from_their_text(
        micros in Timestamp::MIN.unix_micros()..=Timestamp::MAX.unix_micros(),
        number in -MOST..=MOST,
        shift in 0..127,
    ) {
        let (time, decimal) = (Timestamp::from_unix_micros(micros).unwrap(), units::<7>(number >> shift));
        prop_assert_eq!(time.to_string().parse(), Ok(time));
        prop_assert_eq!(time.date().to_string().parse(), Ok(time.date()));
        prop_assert_eq!(Timestamp::from(time.date()) + time.time_of_day(), time);
        prop_assert_eq!(decimal.to_string().parse(), Ok(decimal));
        prop_assert_eq!(decimal.to_string().parse(), Ok(decimal.to_f64()));
    }

    #[test]
    fn a_quotient_is_rounded_half_away_from_zero(a in -9999_i128..9999, b in -40_i128..40) {
        prop_assume!(b != 0);
        let rounded = |a: i128, b: i128| (2 * a.abs() + b.abs()) / (2 * b.abs()) * (a * b).signum();
        prop_assert_eq!(units::<2>(a).divided_by::<3>(units::<1>(b)).units(), rounded(a * 100, b));
        prop_assert_eq!(units::<2>(a).divided_by::<0>(units::<1>(b)).units(), rounded(a, b * 10));
    }
}
