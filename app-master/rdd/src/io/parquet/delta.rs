//! The counts in a page of delta-encoded text, for which the library allocates unchecked.

use parquet::basic::Encoding;
use parquet::column::page::Page;

/// Whether the page claims no more lengths than values. It has so many runs of `levels` before them.
pub(super) fn has_likely_counts(page: &Page, levels: usize) -> bool {
    let runs = match page.encoding() {
        Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
        Encoding::DELTA_BYTE_ARRAY => 2,
        _ => return true,
    };
    let values = match page {
        Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
            buf.get(*def_levels_byte_len as usize + *rep_levels_byte_len as usize..)
        }
        _ => (0..levels).try_fold(&page.buffer()[..], |rest, _| {
            let (length, rest) = rest.split_first_chunk::<4>()?;
            rest.get(u32::from_le_bytes(*length) as usize..)
        }),
    };
    let most = u64::from(page.num_values());
    values.and_then(|all| (0..runs).try_fold(all, |rest, _| after_run(rest, most))).is_some()
}

fn varint(rest: &mut &[u8]) -> Option<u64> {
    let (number, after) = postcard::take_from_bytes::<u64>(rest).ok()?;
    *rest = after;
    Some(number)
}

/// What follows a run of at most `most` numbers: a header with the first, then blocks of groups.
fn after_run(mut rest: &[u8], most: u64) -> Option<&[u8]> {
    let (block, groups) = (varint(&mut rest)?, varint(&mut rest)?);
    let count = varint(&mut rest).filter(|count| *count <= most)?;
    varint(&mut rest)?;
    let group = block.checked_div(groups).filter(|group| *group > 0)?;
    let mut left = count.saturating_sub(1);
    while left > 0 {
        varint(&mut rest)?;
        let (widths, packed) = rest.split_at_checked(groups as usize)?;
        let used = widths.iter().take(left.div_ceil(group) as usize);
        let bits = used.map(|width| u64::from(*width)).sum::<u64>().checked_mul(group)?;
        rest = packed.get((bits / 8) as usize..)?;
        left = left.saturating_sub(block);
    }
    Some(rest)
}
