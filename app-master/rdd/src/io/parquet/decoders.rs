//! Parquet files on hostile bytes.

use bobbin_decoders::{decoder, on_disk, unless_failed};
use serde_json::Value;

use super::Source;
use crate::Files;
use crate::io::pinned::Pinned;

/// Spark's pages have checksums, so only damage to the other two reaches the values' decoders.
const FILES: [&[u8]; 3] = [
    include_bytes!("../../../tests/parquet_peers/spark/legacy/part-0.parquet"),
    include_bytes!("../../../tests/parquet_peers/duckdb-v2.parquet"),
    include_bytes!("../../../tests/parquet_peers/pyarrow-integers.parquet"),
];

#[derive(serde::Deserialize)]
#[expect(dead_code, reason = "it is only decoded")]
struct Most {
    id: i64,
    ok: Value,
    name: Value,
    born: Option<crate::Date>,
    seen: Option<crate::Timestamp>,
    total: Option<crate::Decimal<6>>,
    scores: Option<Vec<Option<i32>>>,
    home: Value,
    stock: Value,
}

// However a file is divided, it has the same rows.
decoder!(parquet, FILES.map(Vec::from).into(), |bytes| {
    let on_disk = on_disk(bytes, ".parquet");
    let file = Pinned::new(on_disk.path(), on_disk.path()).unwrap();
    let source = Source::of(&Files::new(""));
    // A short input may unpack to very many.
    let rows =
        |split| unless_failed(|| source.records::<Most>(file.clone(), &split).take(10_000).count());
    let Some(whole) = rows(0..file.len) else { return false };
    if whole < 10_000 {
        let (first, second) = (rows(0..file.len / 4), rows(file.len / 4..file.len));
        assert_eq!(first.zip(second).map(|(first, second)| first + second), Some(whole));
    }
    true
});
