//! Finds out which splits begin between quotes.
//!
//! A split is made of whole lines, and a line begins either between quotes or not. So each split is
//! scanned, in parallel, for how it would end in both cases. The first begins outside, and the rest
//! follows. Nothing is guessed.

use std::ops::Range;

use bobbin_engine::{Error, Grain, Site};

use super::Source;
use super::rows::Rows;
use super::syntax::Quoting;
use crate::io::pinned::Pinned;
use crate::io::text::{Piece, share};
use crate::limits::CSV_TAIL_BYTES;
use crate::step::Args;
use crate::{Context, Files, stream};

/// For each of the pieces, which are in order, whether it begins between quotes.
pub(super) fn begin_open(
    context: &Context,
    site: Site,
    files: &Files,
    source: &Source,
    pieces: &[Piece],
) -> Result<Vec<bool>, Error> {
    let followed = pieces.iter().filter(|(file, range)| range.end < file.len);
    let followed: Vec<_> = followed.map(|piece| (piece.clone(), ())).collect();
    if followed.is_empty() || source.syntax.quoting == Quoting::Never {
        return Ok(vec![false; pieces.len()]);
    }
    let scans =
        context.over(site, &Args::new(source), share(followed, files), |source, group| {
            let scans =
                group.into_iter().map(|((file, range), ())| ends_open(source, &file, range));
            stream::of(scans.collect::<Vec<_>>())
        })?;
    let scans = scans.each(site, Grain::Partition, &Args::none(), |(), all| Vec::from_iter(all))?;
    let (mut scans, mut open) = (scans.into_iter().flatten(), false);
    let begins = pieces.iter().map(|(file, range)| {
        let ends = range.end < file.len && scans.next().expect("it was scanned")[usize::from(open)];
        std::mem::replace(&mut open, ends)
    });
    Ok(begins.collect())
}

/// Whether a split ends between quotes if it begins outside them, and if it begins between.
pub(super) fn ends_open(source: &Source, file: &Pinned, range: Range<u64>) -> [bool; 2] {
    let scan = |range: Range<u64>| {
        // What is wrong with the header is for the reader to say.
        let (mut rows, _) = Rows::past_head(source, file, &range);
        rows.go_to(range);
        let (syntax, mut ends) = (rows.syntax, [false, true]);
        while let Some(line) = rows.next_own_line() {
            ends = match ends {
                [one, other] if one == other => [syntax.ends_open(line, one); 2],
                _ => ends.map(|open| syntax.ends_open(line, open)),
            };
        }
        ends
    };
    // Nearly any quoted field brings the two cases together, and then what is before it can't matter.
    let tail = range.end.saturating_sub(CSV_TAIL_BYTES);
    let settled =
        (tail > range.start).then(|| scan(tail..range.end)).filter(|ends| ends[0] == ends[1]);
    settled.unwrap_or_else(|| scan(range))
}
