//! CSV and JSON Lines between Bobbin and DuckDB, pyarrow and Spark.

use std::path::{Path, PathBuf};
use std::process::Command;

use bobbin::{Date, Decimal, Files, Folder, Rdd, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{assert_fails, local};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Row<Tags> {
    id: i64,
    text: Option<String>,
    price: Option<Decimal<2>>,
    at: Option<Timestamp>,
    ratio: Option<f64>,
    ok: Option<bool>,
    day: Option<Date>,
    city: Option<String>,
    #[serde(default)]
    tags: Option<Tags>,
}

/// In CSV, no row has tags.
type Flat = Row<String>;
type Nested = Row<Vec<Option<String>>>;

fn rows<Tags: Default>() -> Vec<Row<Tags>> {
    let row = |id, text: &str, price: &str, ratio, day: &str, city: &str| Row {
        id,
        text: Some(text.into()),
        price: Some(price.parse().unwrap()),
        at: Some("2026-01-31T23:59:58.123Z".parse().unwrap()),
        ratio: Some(ratio),
        ok: Some(id != 2),
        day: Some(day.parse().unwrap()),
        city: Some(city.into()),
        tags: None,
    };
    vec![
        row(1, "a \"b\",\nc\\d", "1234567890123456.78", 0.1, "2026-01-31", "São Paulo"),
        row(2, "", "-0.05", 1e-300, "2026-01-31", "a/b=c%:+"),
        Row { id: 3, ..Row::default() },
        row(4, "007", "0", -2.5e21, "1969-12-31", "São Paulo"),
    ]
}

fn tagged() -> Vec<Nested> {
    let tags =
        [Some(vec![Some("x".into()), Some("y".into())]), Some(vec![]), None, Some(vec![None])];
    rows().into_iter().zip(tags).map(|(row, tags)| Nested { tags, ..row }).collect()
}

fn by_id<Tags: bobbin::Data + Default>(
    rows: Result<Rdd<Row<Tags>>, bobbin::Error>,
) -> Vec<Row<Tags>> {
    let mut rows = rows.unwrap().collect().unwrap();
    rows.sort_by_key(|row| row.id);
    rows
}

fn here(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/api/text_peers").join(name)
}

fn python(command: &str, folder: &Path) {
    let ran =
        Command::new("python3").arg(here("peers.py")).arg(command).arg(folder).output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
}

#[test]
fn what_spark_saved_is_read() {
    let (ctx, csv) = (local(), Files::new(here("spark/csv")).allow_missing_columns());
    assert_fails(
        ctx.csv::<Flat>(csv.clone().min_partitions(1)).unwrap().count(),
        &["backslash_escapes"],
    );
    assert_eq!(by_id::<String>(ctx.csv(csv.backslash_escapes())), rows());
    assert_eq!(by_id(ctx.json_lines(here("spark/json"))), tagged());
    assert_eq!(by_id::<String>(ctx.json_lines(here("spark/by"))), rows());
}

#[test]
#[ignore = "needs python3 with duckdb and pyarrow"]
fn what_duckdb_and_pyarrow_save_is_read() {
    let (ctx, folder) = (local(), tempfile::tempdir().unwrap());
    python("write", folder.path());
    for name in ["duckdb.csv", "duckdb.csv.zst", "duckdb", "pyarrow.csv", "pyarrow"] {
        let files = Files::new(folder.path().join(name)).allow_missing_columns();
        assert_eq!(by_id::<String>(ctx.csv(files)), rows(), "{name}");
    }
    assert_eq!(by_id(ctx.json_lines(folder.path().join("duckdb.jsonl"))), tagged());
}

#[test]
#[ignore = "needs python3 with duckdb and pyarrow"]
fn duckdb_and_pyarrow_read_what_is_saved() {
    let (ctx, folder) = (local(), tempfile::tempdir().unwrap());
    let (flat, to) =
        (ctx.parallelize(rows::<String>(), 2), |name| Folder::new(folder.path().join(name)));
    flat.save_as_csv(to("csv")).unwrap();
    flat.save_as_csv(to("gzip").gzip()).unwrap();
    flat.save_as_csv(to("by").partition_by("day").partition_by("city")).unwrap();
    ctx.parallelize(tagged(), 2).save_as_json_lines(to("jsonl").zstd()).unwrap();
    python("check", folder.path());
}
