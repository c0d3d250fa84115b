//! Which types are saved, and as what.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::NonZeroU8;
use std::time::Duration;

use bobbin::{Bytes, Data, Date, Decimal, Timestamp};
use serde::{Deserialize, Serialize};

use super::{footer, read, record, saved};
use crate::{assert_fails, local};

#[track_caller]
fn assert_comes_back<T: Data + PartialEq + std::fmt::Debug>(records: &[T]) {
    assert_eq!(read::<T>(&saved(records.to_vec()).file).unwrap(), records);
}

#[test]
fn records_come_back_as_they_were() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum Size {
        Small,
        #[serde(alias = "XL")]
        Large,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Id(u64);
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Pair(i8, char);
    record!(Row {
        address: IpAddr,
        #[serde(alias = "a", alias = "z")]
        id: Id,
        sizes: Vec<Vec<Size>>,
        hits: BTreeMap<IpAddr, (NonZeroU8, Option<Date>)>,
        took: Option<Duration>,
        pair: Pair,
        #[serde(skip_serializing_if = "Option::is_none")]
        raw: Option<Bytes>,
    });
    let address = IpAddr::from([10, 0, 0, 1]);
    let row = Row {
        address,
        id: Id(u64::MAX),
        sizes: vec![vec![], vec![Size::Large, Size::Small]],
        hits: [(address, (NonZeroU8::MAX, Some(Date::MIN)))].into(),
        took: Some(Duration::MAX),
        pair: Pair(-1, 'é'),
        raw: Some(vec![0].into()),
    };
    assert_comes_back(&[row.clone(), Row { took: None, ..row }]);
    assert_comes_back(&[Pair(1, 'a')]);
    assert_comes_back(&[Timestamp::MIN, Timestamp::MAX]);
    let most = 10_i128.pow(38) - 1;
    let extremes = |units| (Decimal::<0>::from_units(units), Decimal::<38>::from_units(units));
    assert_comes_back(&[most, -most, 0, -1].map(extremes));
    assert_comes_back(&Vec::from_iter((0..5000).map(|at| (at.to_string(), vec![at; at % 3]))));
}

#[test]
fn no_records_still_have_their_columns() {
    record!(Row { #[serde(alias = "date")] day: Date, tags: Vec<Option<String>> });
    let saved = saved(Vec::<Row>::new());
    let columns = footer(&saved.file).file_metadata().schema_descr().columns().to_vec();
    let paths: Vec<_> = columns.iter().map(|column| column.path().string()).collect();
    assert_eq!(paths, ["day", "tags.list.element"]);
    assert_eq!(read::<Row>(&saved.file).unwrap(), []);
}

#[test]
fn a_type_that_parquet_lacks_is_refused_before_any_work() {
    #[track_caller]
    fn refused<T: Data>(words: &[&str]) {
        let folder = tempfile::tempdir().unwrap();
        let out = folder.path().join("out");
        assert_fails(local().parallelize(Vec::<T>::new(), 1).save_as_parquet(&out), words);
        assert!(!out.exists());
    }
    record!(Tree { left: Option<Box<Tree>>, right: Option<Box<Tree>> });
    record!(Outcomes { all: Vec<Result<u8, String>> });
    record!(Flat {
        #[serde(flatten)]
        rest: Outcomes
    });
    refused::<Tree>(&["`left`", "contains itself"]);
    refused::<Outcomes>(&["`all[]`", "enums with data"]);
    refused::<Flat>(&["`flatten`"]);
    assert_fails(read::<Flat>(&saved([1_u8]).file), &["flatten", "one struct"]);
    refused::<(u8, i128)>(&["`_2`", "128-bit"]);
    refused::<(Option<Option<u8>>,)>(&["one kind of null"]);
    refused::<(serde_json::Value, ())>(&["`_1`", "no fixed type"]);
}

#[test]
fn a_field_that_is_only_serialized_is_not_dropped() {
    record!(Inner {
        id: u8,
        #[serde(skip_deserializing)]
        note: String
    });
    let folder = tempfile::tempdir().unwrap();
    let records = local().parallelize(0..2_u8, 1);
    let records = records.map(|id| (id, vec![Inner { id, note: "kept?".into() }; id.into()]));
    let outcome = records.save_as_parquet(folder.path().join("out"));
    assert_fails(outcome, &["cannot save a record", "`note`", "not deserialized"]);
}

#[test]
fn a_type_that_is_saved_otherwise_than_it_is_read_fails_at_the_first_attempt() {
    #[track_caller]
    fn refused<T: Data + Default>(field: &str) {
        let folder = tempfile::tempdir().unwrap();
        let records = local().range(0..1, 1).map(|_| {
            assert_eq!(bobbin::task().attempt(), 0);
            T::default()
        });
        let error = records.save_as_parquet(folder.path().join("out")).unwrap_err().to_string();
        assert!(error.contains("cannot save a record") && error.contains(field), "{error}");
        assert!(!error.contains(".bobbin-save"), "{error}");
    }
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Renamed {
        #[serde(rename(deserialize = "Order No"))]
        order: u8,
    }
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Secret {
        id: u8,
        #[serde(skip_serializing, rename = "password")]
        _password: u8,
    }
    refused::<Renamed>("order");
    refused::<Secret>("password");
}

#[test]
fn row_groups_are_bounded_in_bytes() {
    let (ctx, folder) = (local(), tempfile::tempdir().unwrap());
    let out = folder.path().join("out");
    let noise = |seed: u64| {
        let mut state = seed;
        let block: [u8; 1 << 16] = std::array::from_fn(|_| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 56) as u8
        });
        (seed, Bytes::from(block.repeat(16)))
    };
    ctx.parallelize(0..40, 1).map(noise).save_as_parquet(&out).unwrap();
    let footer = footer(&out.join("part-00000.parquet"));
    let sizes: Vec<_> = footer.row_groups().iter().map(|at| at.compressed_size() >> 20).collect();
    assert!(matches!(sizes[..], [16..=36, _]), "{sizes:?}");
    let rows = ctx.parquet::<(u64, Bytes)>(&out).unwrap();
    assert_eq!(rows.filter(move |row| *row == noise(row.0)).count().unwrap(), 40);
}
