//! JSON Lines files on hostile bytes.

use std::collections::BTreeMap;

use bobbin_decoders::decoder;
use serde::{Deserialize, Serialize};

use super::Source;
use super::reader::Reader;
use crate::io::decoders::with_file;
use crate::io::fields::Shape;
use crate::{Bytes, Decimal, Files, Timestamp};

#[derive(Clone, Serialize, Deserialize)]
struct Record {
    kinds: Vec<Kind>,
    next: Option<Box<Record>>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Kind {
    Unit,
    Pair(f32, Decimal<2>),
    Named { at: Timestamp, map: BTreeMap<u8, Bytes> },
}

const FILE: &str = r#"{"kinds":["Unit",{"Pair":[1e3,0.25]}],"NEXT":{"kinds":[]},"\u00e9":"é"}

{"kinds":[{"Named":{"at":"2026-01-31T00:00:00Z","map":{"1":[2]}}}]}"#;

decoder!(json_lines, vec![FILE.into()], |bytes| {
    let (source, shape) = (Source::of(&Files::new("")).unwrap(), Shape::of::<Record>());
    let count = with_file(bytes, "", |file| {
        let mut reader = Reader::open(&source, &shape, &file, 0..file.len);
        Some(std::iter::from_fn(|| reader.next::<Record>()).count())
    });
    count.is_some()
});
