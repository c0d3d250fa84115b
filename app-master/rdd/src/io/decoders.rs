//! Input files on hostile bytes.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::ops::Range;

use bobbin_decoders::{decoder, on_disk, unless_failed, withstands_damage};

use super::object::{self, Frames};
use super::pinned::Pinned;
use super::text::open_lines;
use super::{Decoding, Files};
use crate::stream::Batch;
use crate::{Bytes, Data, Records, codec};

/// What `read` makes of a file of these bytes, unless it fails its task.
pub(super) fn with_file<T>(
    bytes: &[u8],
    ending: &str,
    read: impl FnOnce(Pinned) -> Option<T>,
) -> Option<T> {
    let file = on_disk(bytes, ending);
    unless_failed(|| read(Pinned::new(file.path(), file.path()).unwrap()))?
}

fn lines(file: &Pinned, range: Range<u64>, files: &Files) -> Option<Vec<String>> {
    // A short input may unpack to very many.
    let lines = open_lines(file, range, Decoding::of(files).unwrap()).ok()?.take(10_000);
    lines.collect::<Result<_, _>>().ok()
}

const ENCODINGS: [&str; 8] =
    ["utf-8", "utf-16le", "utf-16be", "windows-1253", "shift_jis", "gb18030", "euc-jp", "big5"];
const TEXTS: [&[u8]; 3] = [
    b"\0\x05\xef\xbb\xbfone\r\n\xc3\xa9\rlast",
    b"\x01\x05a\0\r\0\n\0b\0",
    b"\x0c\x02\x82\xa0\n\xff",
];

// The first byte chooses the settings, and the second where two partitions meet.
decoder!(text, TEXTS.map(Vec::from).into(), |bytes| {
    let &[settings, cut, ref text @ ..] = bytes else { return false };
    let files = Files::new("").encoding(ENCODINGS[usize::from(settings % 8)]);
    let files = Files { lossy: settings & 8 != 0, ..files };
    let read = |file: Pinned| {
        let cut = file.len.min(cut.into());
        let parts = lines(&file, 0..cut, &files).zip(lines(&file, cut..file.len, &files));
        let whole = lines(&file, 0..file.len, &files);
        assert_eq!(parts.map(|(first, second)| [first, second].concat()), whole);
        whole
    };
    with_file(text, "", read).is_some()
});

fn packed() -> [(&'static str, Vec<u8>); 2] {
    let text = b"one line\nand another line\n".repeat(9);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    let mut zstd = zstd::Encoder::new(Vec::new(), 1).unwrap();
    // As the `zstd` command does.
    zstd.include_checksum(true).unwrap();
    gzip.write_all(&text).and(zstd.write_all(&text)).unwrap();
    [(".gz", gzip.finish().unwrap()), (".zst", zstd.finish().unwrap())]
}

decoder!(packed_text, packed().map(|(_, bytes)| bytes).into(), |bytes| {
    let ending = if bytes.starts_with(b"\x1f") { ".gz" } else { ".zst" };
    with_file(bytes, ending, |file| lines(&file, 0..file.len, &Files::new(""))).is_some()
});

decoder!(
    packed_text_damage,
    vec![Vec::new()],
    |script| {
        let unpack = |file: Pinned| {
            let mut text = Vec::new();
            file.contents().take(1 << 20).read_to_end(&mut text).ok().map(|_| text)
        };
        let read = packed().map(|(ending, whole)| {
            withstands_damage(&whole, script, |bytes| with_file(bytes, ending, unpack))
        });
        read == [true; 2]
    },
    cases = 300,
);

type Row = (i64, String, Option<Vec<char>>, BTreeMap<u8, Bytes>);

fn row(number: i64) -> Row {
    (number, "text".into(), Some(vec!['é']), [(1, vec![2].into())].into())
}

fn objects<T: Data>(bytes: &[u8]) -> Option<Vec<T>> {
    with_file(bytes, "", |file| Some(Records::new(object::read(file)).collect()))
}

// The input is the count and the body of a frame, whose checksum is made to fit. A shuffle's block
// has the same two, and the same decoder.
decoder!(records, vec![[&[1, 0, 0, 0], &codec::encoded(&row(1))[..]].concat()], |bytes| {
    let Some((count, body)) = bytes.split_first_chunk() else { return false };
    let mut file = [object::MAGIC, &[object::VERSION]].concat();
    let mut frames = Frames::new(&mut file);
    let all = [(0, &b"name"[..]), (u32::from_le_bytes(*count) as usize, body), (0, b"")];
    all.into_iter().for_each(|(count, body)| frames.write(count, body).unwrap());
    // A record of no bytes can be as many as the count says.
    objects::<Row>(&file).is_some() | objects::<Box<()>>(&file).is_some()
});

/// A file with a frame for each of three records.
fn saved() -> Vec<u8> {
    let (batches, mut file) = ((1..=3).map(|number| Batch::Owned(vec![row(number)])), Vec::new());
    object::write(Records::new(Box::new(batches)), &mut file).unwrap();
    file
}

decoder!(object_file, vec![saved()], |bytes| objects::<Row>(bytes).is_some());

decoder!(object_file_damage, vec![Vec::new()], |script| {
    withstands_damage(&saved(), script, objects::<Row>)
});

#[test]
fn an_object_file_that_lacks_or_repeats_a_whole_frame_is_refused() {
    let (whole, frame) = (saved(), 12 + codec::encoded(&row(1)).len());
    let (start, rest) = whole.split_at(whole.len() - 12 - 2 * frame);
    assert_eq!(objects::<Row>(&[start, &rest[frame..]].concat()), None);
    assert_eq!(objects::<Row>(&[start, &rest[..frame], rest].concat()), None);
}
