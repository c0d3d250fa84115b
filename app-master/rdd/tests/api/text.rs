//! Text as people save it.

use std::io::Write;
use std::path::PathBuf;

use bobbin::{Error, Files};
use proptest::prelude::*;
use tempfile::TempDir;

use crate::{assert_fails, local, seeded};

pub(crate) fn file(name: &str, bytes: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    (folder, path)
}

fn read(
    name: &str,
    bytes: impl AsRef<[u8]>,
    options: fn(Files) -> Files,
) -> Result<Vec<String>, Error> {
    let (_folder, path) = file(name, bytes);
    local().text_file(options(Files::new(path)))?.collect()
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

pub(crate) fn encoded(text: &str, form: u8) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    match form {
        0 => text.into(),
        1 => marked.into(),
        2 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    }
}

fn lines_of(text: &str) -> Vec<String> {
    text.replace("\r\n", "\n").replace('\r', "\n").lines().map(String::from).collect()
}

proptest! {
    #![proptest_config(seeded(200))]

    // In UTF-16, U+0A0D, U+0D0A and U+0A00 hold the bytes of line breaks.
    #[test]
    fn text_reads_the_same_at_every_split_size(
        text in "[a \r\n\r\né🙂\u{0a0d}\u{0d0a}\u{0a00}\u{0100}]{0,24}",
        form in 0..4u8,
    ) {
        let (ctx, bytes) = (local(), encoded(&text, form));
        let (_folder, path) = file("text", &bytes);
        for partitions in 1..=bytes.len().max(1) {
            let lines = ctx.text_file(Files::new(&path).min_partitions(partitions)).unwrap();
            prop_assert!(lines.num_partitions() >= partitions);
            prop_assert_eq!(lines.collect().unwrap(), lines_of(&text), "in {}", partitions);
        }
    }
}

#[test]
fn breaks_are_found_across_the_edges_of_the_buffer() {
    for form in 0..4 {
        for len in
            [65_532, 65_533, 65_534, 65_535, 131_068, 131_070, 131_071, 131_072, 131_075, 400_000]
        {
            let text = format!("{}\r\nb\r{0}\r", "a".repeat(len));
            let lines = read("long", encoded(&text, form), |files| files.min_partitions(3));
            assert!(lines.unwrap() == lines_of(&text), "{len} in form {form}");
        }
    }
}

#[test]
fn compressed_text_is_read_in_any_encoding() {
    for form in 0..4 {
        let bytes = encoded("é\r\nb", form);
        let frames = [&bytes[..3], &bytes[3..]].map(|part| zstd::encode_all(part, 1).unwrap());
        assert_eq!(read("a.GZ", gzip(&bytes), |files| files).unwrap(), ["é", "b"]);
        assert_eq!(read("a.zst", frames.concat(), |files| files).unwrap(), ["é", "b"]);
    }
}

#[test]
fn a_compressed_file_cut_anywhere_is_an_error() {
    let text = b"one\ntwo\n";
    for (name, whole) in
        [("cut.gz", gzip(text)), ("cut.zst", zstd::encode_all(&text[..], 1).unwrap())]
    {
        for len in 0..whole.len() {
            assert_fails(read(name, &whole[..len], |files| files), &[name, "not a whole"]);
        }
    }
}

#[test]
fn invalid_bytes_are_an_error_that_names_the_file_the_offset_and_the_options() {
    let bytes = b"first line\ncaf\xe9\n";
    let told = ["menu.txt", "0xe9 at offset 14", "encoding(", "lossy()"];
    assert_fails(read("menu.txt", bytes, |files| files), &told);
    assert_eq!(read("menu.txt", bytes, Files::lossy).unwrap()[1], "caf\u{fffd}");
    assert_eq!(read("menu.txt", bytes, |files| files.encoding("latin1")).unwrap()[1], "café");
    assert_fails(read("menu.txt", bytes, |files| files.encoding("klingon")), &["klingon"]);
    assert_fails(read("odd", b"\xff\xfea\0b", |files| files), &["offset 4", "UTF-16LE"]);
    assert_fails(read("wide", b"\xff\xfe\0\0a\0\0\0", |files| files), &["UTF-32"]);
    let (_folder, path) = file("menu.txt", bytes);
    assert_fails(local().whole_text_files(path).unwrap().count(), &told);
}

#[test]
fn a_line_past_the_limit_is_refused() {
    let limited = |files: Files| files.longest_line(4);
    assert_eq!(read("a", "1234\r\n", limited).unwrap(), ["1234"]);
    assert_fails(read("a", "ok\n12345\n", limited), &["offset 3", "4 bytes", "longest_line"]);
    assert_fails(read("a", vec![b'x'; 17 << 20], |files| files), &["16777216 bytes"]);
}

#[test]
fn what_is_appended_after_the_listing_is_not_read_and_a_replacement_is_an_error() {
    let (_folder, path) = file("log", "one\ntwo\n");
    let lines = local().text_file(&path).unwrap();
    std::fs::File::options().append(true).open(&path).unwrap().write_all(b"three\n").unwrap();
    assert_eq!(lines.collect().unwrap(), ["one", "two"]);
    for replacement in ["uno\ndos\ntres\n", ""] {
        std::fs::write(&path, replacement).unwrap();
        assert_fails(lines.collect(), &["log", "replaced"]);
    }
    std::fs::remove_file(&path).unwrap();
    assert_fails(lines.collect(), &["log", "does not see it", "--file"]);
}

#[test]
fn a_name_that_looks_like_a_pattern_is_read_as_it_is() {
    assert_eq!(read("a, b [1]{2}.txt", "x", |files| files).unwrap(), ["x"]);
}

#[test]
fn folders_are_read_to_any_depth_in_order_and_devices_are_refused() {
    let (folder, _) = file("b", "2");
    std::fs::create_dir_all(folder.path().join("a/_temporary")).unwrap();
    std::fs::write(folder.path().join("a/z"), "1").unwrap();
    std::fs::write(folder.path().join("a/_temporary/y"), "0").unwrap();
    let ctx = local();
    assert_eq!(ctx.text_file(folder.path()).unwrap().collect().unwrap(), ["1", "2"]);
    assert_eq!(
        ctx.text_file(folder.path().join("{b,a/?}")).unwrap().collect().unwrap(),
        ["1", "2"]
    );
    assert_fails(ctx.text_file("/dev/null"), &["/dev/null", "device"]);
    assert_fails(ctx.text_file(folder.path().join("[")), &["unclosed"]);
    assert_fails(ctx.text_file(""), &["empty"]);
}

#[test]
fn small_whole_files_share_partitions() {
    let folder = tempfile::tempdir().unwrap();
    (0..100u8).for_each(|n| std::fs::write(folder.path().join(format!("{n:02}")), [n]).unwrap());
    let files = local().binary_files(Files::new(folder.path()).min_partitions(4)).unwrap();
    assert_eq!(files.num_partitions(), 4);
    assert_eq!(files.values().map(|bytes| bytes[0]).collect().unwrap(), Vec::from_iter(0..100));
}

#[test]
fn very_many_small_files_share_partitions_and_keep_their_order() {
    let (ctx, folder) = (local(), tempfile::tempdir().unwrap());
    let lines = Vec::from_iter((0..3000).map(|n| format!("{n:04}")));
    lines.iter().for_each(|line| std::fs::write(folder.path().join(line), line).unwrap());
    let all = ctx.text_file(folder.path()).unwrap();
    assert_eq!((all.num_partitions(), all.collect().unwrap()), (1000, lines));
    assert_eq!(ctx.text_file(folder.path().join("0*")).unwrap().num_partitions(), 1000);
}

#[test]
fn a_compression_that_is_not_read_is_not_taken_for_an_encoding() {
    let (_folder, path) = file("words.bz2", b"BZh91AY&SY\xff");
    assert_fails(local().text_file(path).unwrap().count(), &["words.bz2", "only gzip and zstd"]);
}
