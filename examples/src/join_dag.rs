//! Joins a grouped RDD with a union. The grouped side is not shuffled again.

use bobbin::{Context, Result};

use crate::Args;

pub(crate) fn run(ctx: &Context, _: &Args) -> Result<()> {
    let groups = ctx.range(0..300, 3).map(|i| (i % 30, i as i64)).shuffle_into(3).group_by_key();
    let squares = ctx.range(0..40, 2).map(|i| (i, (i * i) as i64));
    let negatives = ctx.range(20..60, 2).map(|i| (i, -(i as i64)));
    let joined = groups.join(&squares.union(&negatives));
    eprint!("{}", joined.to_debug_string());
    let rows = joined.collect()?;
    let sum: i64 = rows.iter().map(|(_, (group, other))| group.iter().sum::<i64>() + other).sum();
    let stages = ctx.last_job().map_or(0, |job| job.stages);
    println!("rows {}\nsum {sum}\nstages {stages}", rows.len());
    Ok(())
}
