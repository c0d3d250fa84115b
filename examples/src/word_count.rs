//! Counts the words of text files, and prints the ten most frequent.

use bobbin::{Context, Result};
use compact_str::CompactString;

use crate::Args;

pub(crate) fn run(ctx: &Context, args: &Args) -> Result<()> {
    let inputs = args.words().iter().map(|path| ctx.text_file(path));
    let counts = ctx
        .union(&inputs.collect::<Result<Vec<_>, _>>()?)
        .flat_map_into(|line, out| {
            // A short word fits inside a `CompactString`, and so costs no allocation.
            out.extend(line.split_ascii_whitespace().map(|word| (CompactString::new(word), 1u64)));
        })
        .reduce_by_key(|a, b| a + b)
        .cache();
    let (words, distinct) =
        counts.map(|(_, count)| (count, 1u64)).fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1))?;
    let top = counts.take_ordered_by(10, |a, b| (b.1, &a.0).cmp(&(a.1, &b.0)))?;
    counts.unpersist();
    println!("words {words}\ndistinct {distinct}");
    for (word, count) in top {
        println!("{count} {word}");
    }
    Ok(())
}
