//! CSV files on hostile bytes.

use std::collections::BTreeMap;

use bobbin_decoders::decoder;

use super::Source;
use super::reader::Reader;
use super::scan::ends_open;
use crate::io::decoders::with_file;
use crate::io::fields::Shape;
use crate::{Data, Date, Decimal, Files};

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
struct Named {
    a: Option<String>,
    b: Option<Decimal<2>>,
    c: Option<Date>,
}

/// Whether it is accepted. Two splits that meet at `cut` must give what one does.
fn reads<T: Data + PartialEq + std::fmt::Debug>(text: &[u8], files: &Files, cut: u64) -> bool {
    let shape = Shape::of::<T>();
    let Ok(source) = Source::of(files, &shape) else { return false };
    let read = |cut: u64| {
        with_file(text, "", |file| {
            let (cut, mut all) = (cut.min(file.len), Vec::<T>::new());
            for (range, open) in
                [(0..cut, false), (cut..file.len, ends_open(&source, &file, 0..cut)[0])]
            {
                let mut reader = Reader::open(&source, &shape, &file, range, open);
                all.extend(std::iter::from_fn(|| reader.next()));
            }
            Some(all)
        })
    };
    let whole = read(u64::MAX);
    assert_eq!(read(cut), whole);
    whole.is_some()
}

const FILES: [&[u8]; 4] = [
    b"\0\x0da,b,c\r\n\"x\n\"\",\n\",1.5,2026-01-31\n,,\n5\" y,\"\",\n",
    b"\x09\x09\xef\xbb\xbfsep=;\n\"a\\\"\r\";b\n\"\"\n",
    b"\x06\x0atitle\"\nk,l\n1,2\n",
    b"\x11\x07\xff\xfe\"\0\n\0\"\0,\0a\0",
];

// The first byte chooses the settings, and the second where two splits meet.
decoder!(
    csv,
    FILES.map(Vec::from).into(),
    |bytes| {
        let &[settings, cut, ref text @ ..] = bytes else { return false };
        let options: [fn(Files) -> Files; 4] = [
            |files| files.skip_lines(1),
            Files::backslash_escapes,
            Files::lossy,
            Files::decimal_comma,
        ];
        let chosen = options.iter().zip(2..).filter(|(_, bit)| settings >> bit & 1 == 1);
        let files = chosen.fold(Files::new(""), |files, (option, _)| option(files));
        match settings % 4 {
            0 => reads::<Named>(text, &files, cut.into()),
            1 => reads::<Vec<Option<String>>>(text, &files.no_header(), cut.into()),
            2 => reads::<BTreeMap<String, i8>>(text, &files, cut.into()),
            _ => reads::<(String, bool)>(text, &files, cut.into()),
        }
    },
    cases = 500,
);
