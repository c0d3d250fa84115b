//! Files to and from DuckDB, pyarrow and Spark.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use bobbin::{Bytes, Date, Decimal, Folder, Timestamp};

use super::{read, record};
use crate::{assert_fails, local};

const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/parquet_peers");

record!(Home { street: Option<String>, since: Option<Date> });

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
struct Sample {
    id: i64,
    small: Option<i16>,
    ok: Option<bool>,
    ratio: Option<f64>,
    name: Option<String>,
    raw: Option<Bytes>,
    born: Option<Date>,
    seen: Option<Timestamp>,
    tip: Option<Decimal<1>>,
    price: Option<Decimal<2>>,
    total: Option<Decimal<6>>,
    scores: Option<Vec<Option<i32>>>,
    home: Option<Home>,
    stock: Option<BTreeMap<String, Option<i64>>>,
    city: Option<String>,
}

fn some<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> Option<T> {
    Some(text.parse().unwrap())
}

/// The same as `ROWS` in peers.py.
fn samples() -> Vec<Sample> {
    let first = Sample {
        id: 1,
        small: Some(i16::MIN),
        ok: Some(true),
        ratio: Some(0.1),
        name: some("Åse"),
        raw: Some(vec![0, 255].into()),
        born: some("1969-12-31"),
        seen: some("1969-12-31 23:59:59.999999"),
        tip: some("-999.9"),
        price: some("19.99"),
        total: some("-99999999999999999999999999999999.999999"),
        scores: Some(vec![Some(1), None, Some(3)]),
        home: Some(Home { street: some("Main"), since: some("2024-02-29") }),
        stock: Some([("nuts".into(), Some(4))].into()),
        city: some("Oslo"),
    };
    let second = Sample {
        id: 2,
        small: Some(7),
        ok: Some(false),
        ratio: Some(-1e300),
        name: some(""),
        raw: Some(Bytes::default()),
        born: some("9999-12-31"),
        seen: some("9999-12-30 01:02:03.000004"),
        tip: some("0"),
        price: some("-0.01"),
        total: some("0.000001"),
        scores: Some(Vec::new()),
        home: Some(Home { street: None, since: None }),
        stock: Some([("bolts".into(), None)].into()),
        city: some("a/b c"),
    };
    vec![first, second, Sample { id: 3, ..Sample::default() }]
}

/// Each of the `count` files and folders there has the samples.
fn assert_each_has_the_samples(folder: &Path, count: usize) {
    let all: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(all.len(), count);
    for path in all {
        let mut rows = read::<Sample>(&path).unwrap();
        rows.sort_by_key(|row| row.id);
        assert_eq!(rows, samples(), "{}", path.display());
    }
}

fn python(command: &str, folder: &Path) {
    let mut python = Command::new("python3");
    let status = python.arg(format!("{PEERS}/peers.py")).arg(command).arg(folder).status();
    assert!(status.unwrap().success());
}

#[test]
fn what_spark_saved_is_read() {
    assert_each_has_the_samples(&Path::new(PEERS).join("spark"), 4);
}

#[test]
#[ignore = "needs Python with duckdb and pyarrow"]
fn what_duckdb_and_pyarrow_save_is_read() {
    let folder = tempfile::tempdir().unwrap();
    python("write", folder.path());
    assert_each_has_the_samples(&folder.path().join("same"), 11);

    let odd = folder.path().join("odd.parquet");
    record!(Texts { key: String, clock: String, fine: String, choice: char });
    let [key, clock, fine] =
        ["00000000-0000-0000-0000-000000000abc", "01:02:03.500", "2026-01-31T01:02:03.000000004"]
            .map(String::from);
    assert_eq!(read::<Texts>(&odd).unwrap(), [Texts { key, clock, fine, choice: 'b' }]);
    record!(Numbers { coarse: Option<Timestamp>, large: u64, pair: [f32; 2] });
    let coarse = some("2026-01-31 01:02:03.5");
    assert_eq!(
        read::<Numbers>(&odd).unwrap(),
        [Numbers { coarse, large: u64::MAX, pair: [1.5, 2.0] }]
    );
    record!(Fine { fine: Timestamp });
    assert_fails(read::<Fine>(&odd), &["row 1", "`fine`", "03.000000004 is finer"]);
    record!(Span { span: String });
    assert_fails(read::<Span>(&odd), &["`span`", "Interval", "is not read"]);
    assert_fails(read::<Sample>(folder.path().join("brotli.parquet")), &["Brotli"]);
}

#[test]
#[ignore = "needs Python with duckdb and pyarrow"]
fn duckdb_and_pyarrow_read_what_is_saved() {
    let (ctx, folder) = (local(), tempfile::tempdir().unwrap());
    let (rows, out) = (ctx.parallelize(samples(), 2), |name| Folder::new(folder.path().join(name)));
    let by_city = out("by-city").partition_by("city");
    for out in [out("snappy"), out("zstd").zstd(), out("gzip").gzip(), by_city] {
        rows.save_as_parquet(out).unwrap();
    }
    rows.filter(|_| false).save_as_parquet(out("empty")).unwrap();
    python("read", folder.path());
    // With Java, and pyspark in that Python, Spark reads them too.
    if std::env::var_os("BOBBIN_TEST_SPARK").is_some() {
        python("spark-read", folder.path());
    }
}
