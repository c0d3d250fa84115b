//! Sources of lines and of whole files.

use std::io::{self, Read};
use std::ops::Range;

use bobbin_engine::{Error, Scope, Site, Split, VALUE_BYTES};

use super::listing::list;
use super::pinned::Pinned;
use super::{Decoding, Files, Lines};
use crate::data::Code;
use crate::limits::{OPEN_COST_BYTES, SPLIT_BYTES, UNPACKED_FILES};
use crate::step::{Args, Step};
use crate::stream::{self, Stream};
use crate::{Bytes, Context, Data, Rdd, codec};

/// The lines of a file that begin within a range of its bytes.
pub(super) type Piece = (Pinned, Range<u64>);
/// Each partition's label and pieces, with what its format knows of each.
pub(super) type Splits<K> = Vec<(String, Vec<(Piece, K)>)>;

/// File sources. Each lists its files at once, so a missing one is an error here.
impl Context {
    /// The lines of text files, without their ends. LF, CRLF and CR each end a line. Text is UTF-8,
    /// or as its byte-order mark or [`Files::encoding`] says. A `.gz` or `.zst` file is
    /// decompressed, in one partition. Of more than 1,000 files, small ones share partitions.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// std::fs::write(folder.path().join("a.log"), "one\r\ntwo\n")?;
    /// assert_eq!(ctx.text_file(folder.path().join("*.log"))?.collect()?, ["one", "two"]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn text_file(&self, files: impl Into<Files>) -> Result<Rdd<String>, Error> {
        let (site, files) = (Site::of("text_file"), files.into());
        files.only("text_file", &["encoding", "lossy", "longest_line"])?;
        let decoding = Args::new(&Decoding::of(&files)?);
        self.over(site, &decoding, self.line_splits(&files)?, |decoding, group| {
            let decoding = decoding.clone();
            let read = move |((file, range), ())| lines(file, range, decoding.clone());
            Box::new(group.into_iter().flat_map(read))
        })
    }

    /// Each file's path and its text, which is decoded as by [`text_file`](Self::text_file).
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// std::fs::write(folder.path().join("a.txt"), "one\ntwo\n")?;
    /// assert_eq!(ctx.whole_text_files(folder.path())?.values().collect()?, ["one\ntwo\n"]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn whole_text_files(
        &self,
        files: impl Into<Files>,
    ) -> Result<Rdd<(String, String)>, Error> {
        let files = files.into();
        files.only("whole_text_files", &["encoding", "lossy"])?;
        self.whole(Site::of("whole_text_files"), &files, Decoding::of(&files)?, |decoding, file| {
            let (bytes, mut decoding) = (read_whole(file.contents())?, decoding.clone());
            let mark = decoding.follow_mark(&bytes)?;
            decoding.decode(&bytes[mark..], mark as u64)
        })
    }

    /// Each file's path and its bytes, as they are stored.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// std::fs::write(folder.path().join("a.bin"), [0, 255])?;
    /// assert_eq!(ctx.binary_files(folder.path())?.values().first()?[..], [0, 255]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn binary_files(&self, files: impl Into<Files>) -> Result<Rdd<(String, Bytes)>, Error> {
        let read = |(): &(), file: &Pinned| read_whole(file.raw(0)).map(Bytes::from);
        let files = files.into();
        files.only("binary_files", &[])?;
        self.whole(Site::of("binary_files"), &files, (), read)
    }

    /// The files, each cut into even pieces, in order.
    pub(super) fn pieces(&self, files: &Files) -> Result<Vec<Piece>, Error> {
        let (listed, mut all) = (list(self, &files.path)?, Vec::new());
        let size = split_size(listed.iter().map(|file| file.len).sum(), files);
        for file in listed {
            let pieces = if file.is_compressed() { 1 } else { file.len.div_ceil(size).max(1) };
            let cut = |at| (u128::from(file.len) * u128::from(at) / u128::from(pieces)) as u64;
            all.extend((0..pieces).map(|at| (file.clone(), cut(at)..cut(at + 1))));
        }
        Ok(all)
    }

    /// The partitions of files in which each line stands alone.
    pub(super) fn line_splits(&self, files: &Files) -> Result<Splits<()>, Error> {
        Ok(share(self.pieces(files)?.into_iter().map(|piece| (piece, ())).collect(), files))
    }

    /// Small files share a partition.
    fn whole<A: Data, T: Data>(
        &self,
        site: Site,
        files: &Files,
        args: A,
        read: impl Fn(&A, &Pinned) -> io::Result<T> + Code,
    ) -> Result<Rdd<(String, T)>, Error> {
        let (listed, weight) =
            (list(self, &files.path)?, |file: &Pinned| file.len + OPEN_COST_BYTES);
        let size = split_size(listed.iter().map(weight).sum(), files);
        let splits = pack(listed, size, weight, |file| file);
        self.over(site, &Args::new(&args), splits, move |args, group| {
            let args = args.clone();
            stream::of(group.into_iter().map(move |file| {
                (file.to_string(), read(&args, &file).unwrap_or_else(|cause| file.fail(cause)))
            }))
        })
    }

    /// An RDD with a partition for each labelled split.
    pub(super) fn over<A: Data, S: Data, T: Data>(
        &self,
        site: Site,
        args: &Args<A>,
        splits: Vec<(String, S)>,
        read: impl Fn(&A, S) -> Stream<T> + Code,
    ) -> Result<Rdd<T>, Error> {
        let step = Step::new(self, site, splits.len());
        let split = |(label, own)| Ok(Split { data: Args::new(&own).bytes?, label, nodes: vec![] });
        let step = step.splits(splits.into_iter().map(split).collect::<Result<_, Error>>()?);
        Ok(step.rdd(args, move |args, scope: Scope| read(&args, codec::decode(&scope.split()))))
    }
}

/// Each partition costs the driver an entry for each reducer, so very many pieces are packed.
pub(super) fn share<K>(pieces: Vec<(Piece, K)>, files: &Files) -> Splits<K> {
    let weight = |((_, range), _): &(Piece, K)| range.end - range.start + OPEN_COST_BYTES;
    let enough = files.min_partitions.max(UNPACKED_FILES);
    let even = pieces.iter().map(weight).sum::<u64>() / enough as u64;
    let size = if pieces.len() > enough { even.min(SPLIT_BYTES) } else { 0 };
    pack(pieces, size, weight, |((file, _), _)| file)
}

/// Runs of `pieces` that weigh up to `size` together, each with its label.
fn pack<P>(
    pieces: Vec<P>,
    size: u64,
    weight: impl Fn(&P) -> u64,
    file: impl Fn(&P) -> &Pinned,
) -> Vec<(String, Vec<P>)> {
    let (mut groups, mut bytes) = (Vec::<Vec<P>>::new(), 0);
    for piece in pieces {
        bytes += weight(&piece);
        match groups.last_mut() {
            Some(group) if bytes <= size => group.push(piece),
            _ => {
                bytes = weight(&piece);
                groups.push(vec![piece]);
            }
        }
    }
    let label = |group: &[P]| match group.len() - 1 {
        0 => file(&group[0]).to_string(),
        more => format!("{} and the next {more} files", file(&group[0])),
    };
    groups.into_iter().map(|group| (label(&group), group)).collect()
}

fn split_size(total: u64, files: &Files) -> u64 {
    let even = total.div_ceil(files.min_partitions.clamp(1, bobbin_engine::PARTITIONS) as u64);
    // Rounding up would leave a tiny file with fewer partitions than were asked for.
    let short = total.div_ceil(even.max(1)) < files.min_partitions as u64;
    (even - u64::from(short && even > 0)).clamp(1, SPLIT_BYTES)
}

fn read_whole(input: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match input.take(VALUE_BYTES as u64 + 1).read_to_end(&mut bytes)? {
        0..=VALUE_BYTES => Ok(bytes),
        _ => Err(io::Error::other("it is larger than 1g, which is the most that a record holds")),
    }
}

fn lines(file: Pinned, range: Range<u64>, decoding: Decoding) -> Stream<String> {
    let lines = open_lines(&file, range, decoding).unwrap_or_else(|cause| file.fail(cause));
    stream::of(lines.map(move |line| line.unwrap_or_else(|cause| file.fail(cause))))
}

pub(super) fn open_lines(
    file: &Pinned,
    range: Range<u64>,
    mut decoding: Decoding,
) -> io::Result<Lines<Box<dyn Read>>> {
    const MARK: u64 = 4;
    let wanted = if range.start < MARK { range.end.max(MARK) } else { MARK };
    let mut input: Box<dyn Read> =
        if file.is_compressed() { file.contents() } else { file.raw_split(0..wanted) };
    let mut head = Vec::new();
    input.by_ref().take(MARK).read_to_end(&mut head)?;
    let (mark, unit) = (decoding.follow_mark(&head)? as u64, decoding.unit().bytes() as u64);
    let align = |offset: u64| offset.max(mark).next_multiple_of(unit);
    let (start, end) = (align(range.start), align(range.end));
    if start == mark {
        let end = if file.is_compressed() { u64::MAX } else { end };
        let text = io::Cursor::new(head.split_off(mark as usize)).chain(input);
        return Ok(Lines::new(Box::new(text), decoding, mark..end));
    }
    // From one unit earlier, so that a line that begins just at the start is not passed over.
    let input: Box<dyn Read> = file.raw_split(start - unit..end);
    let mut lines = Lines::new(input, decoding, start - unit..end);
    lines.skip_line().map(|()| lines)
}
