//! Spark's GroupByTest: caches random pairs, and then shuffles all of them.

use bobbin::{Context, Result};

use crate::Args;
use crate::data::{ids, mix, payload};

pub(crate) fn run(ctx: &Context, args: &Args) -> Result<()> {
    let [mappers, pairs, size, reducers] = args.numbers()?;
    let records = ids(ctx, mappers, pairs)
        .with(size)
        .map(|size, id| ((mix(id) >> 33) as u32, payload(id, *size)))
        .cache();
    println!("pairs {}", records.count()?);
    println!("keys {}", records.shuffle_into(reducers as usize).group_by_key().count()?);
    records.unpersist();
    Ok(())
}
