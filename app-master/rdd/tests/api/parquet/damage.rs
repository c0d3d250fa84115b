//! Files that are not what they should be.

use std::fs;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::basic::Encoding;
use parquet::file::properties::{WriterProperties, WriterVersion};

use super::{footer, read, saved};
use crate::assert_fails;

#[test]
fn a_file_that_is_cut_short_or_of_another_format_is_named() {
    let saved = saved(0..100_u32);
    let (whole, name) = (fs::read(&saved.file).unwrap(), saved.file.to_str().unwrap());
    let huge = [&whole[..whole.len() - 8], b"\xff\xff\xff\x7fPAR1"].concat();
    for (bytes, why) in [
        (&b""[..], "does not end as a Parquet file does"),
        (b"id,name\n1,tea\n", "another format"),
        (&whole[..whole.len() - 1], "cut short"),
        (&whole[whole.len() / 2..], "undamaged"),
        (&huge, "its footer claims 2147483647 bytes"),
        (b"PARE\0\0\0\0PARE", "encrypted"),
    ] {
        fs::write(&saved.file, bytes).unwrap();
        assert_fails(read::<u32>(&saved.file), &[name, why]);
    }
}

#[test]
fn the_size_that_a_page_claims_is_not_believed() {
    let saved = saved(0..100_u32);
    let start = footer(&saved.file).row_group(0).column(0).byte_range().0 as usize;
    let mut bytes = fs::read(&saved.file).unwrap();
    bytes[start + 3..][..7].copy_from_slice(b"\xfe\xff\xff\xff\x0f\x15\x10");
    fs::write(&saved.file, bytes).unwrap();
    assert_fails(read::<u32>(&saved.file), &["there is no page at byte 4"]);
}

#[test]
fn a_page_that_has_a_checksum_is_checked() {
    super::record!(Id { id: i64 });
    let file =
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/parquet_peers/spark/legacy/part-0.parquet");
    let (start, length) = footer(file.as_ref()).row_group(0).column(0).byte_range();
    let (mut bytes, copy) = (fs::read(file).unwrap(), tempfile::NamedTempFile::new().unwrap());
    bytes[(start + length) as usize - 1] ^= 1;
    fs::write(&copy, bytes).unwrap();
    assert_fails(read::<Id>(copy.path()), &["checksum"]);
}

#[test]
fn the_count_that_delta_encoded_text_claims_is_not_believed() {
    let texts = Vec::from_iter((0..300).map(|at| (at > 0).then(|| format!("{}", at * at))));
    let column: ArrayRef = Arc::new(StringArray::from(texts.clone()));
    let batch = RecordBatch::try_from_iter([("text", column)]).unwrap();
    for (version, encoding) in [
        (WriterVersion::PARQUET_1_0, Encoding::DELTA_BYTE_ARRAY),
        (WriterVersion::PARQUET_2_0, Encoding::DELTA_BYTE_ARRAY),
        (WriterVersion::PARQUET_2_0, Encoding::DELTA_LENGTH_BYTE_ARRAY),
    ] {
        let options = WriterProperties::builder().set_writer_version(version);
        let options = options.set_dictionary_enabled(false).set_encoding(encoding).build();
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut out = ArrowWriter::try_new(file.as_file(), batch.schema(), Some(options)).unwrap();
        out.write(&batch).unwrap();
        out.close().unwrap();
        assert_eq!(read::<Option<String>>(file.path()).unwrap(), texts);

        // Blocks of 128 in 4 groups, and 299 in all.
        let mut bytes = fs::read(&file).unwrap();
        let header = bytes.windows(5).rposition(|at| at == b"\x80\x01\x04\xab\x02").unwrap();
        bytes[header + 3..][..6].copy_from_slice(b"\xff\xff\xff\xff\xff\x7f");
        fs::write(&file, bytes).unwrap();
        assert_fails(read::<Option<String>>(file.path()), &["wrong count of values"]);
    }
}
