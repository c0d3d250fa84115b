//! Parquet files on hostile bytes.

use bobbin_decoders::{decoder, on_disk, unless_failed};
use serde_json::Value;

use super::Source;
use crate::Files;
use crate::io::pinned::Pinned;

const FILES: [&[u8]; 3] = [
    include_bytes!("../../../tests/parquet_peers/spark/snappy-int96/part-0.parquet"),
    include_bytes!("../../../tests/parquet_peers/spark/zstd-micros/part-0.parquet"),
    include_bytes!("../../../tests/parquet_peers/spark/legacy/part-0.parquet"),
];

#[derive(serde::Deserialize)]
struct Most {
    #[serde(rename = "seen")]
    _seen: Option<crate::Timestamp>,
    #[serde(rename = "total")]
    _total: Option<crate::Decimal<6>>,
    #[serde(rename = "born")]
    _born: Option<crate::Date>,
    #[serde(rename = "scores")]
    _scores: Option<Vec<Option<i32>>>,
    #[serde(rename = "home")]
    _home: Value,
    #[serde(rename = "stock")]
    _stock: Value,
    #[serde(rename = "name")]
    _name: Value,
    #[serde(rename = "ok")]
    _ok: Value,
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
