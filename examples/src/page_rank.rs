//! PageRank on a random graph. Links and ranks share a partitioner, so their join moves nothing.

use bobbin::{Context, Partitioner, Result};

use crate::Args;
use crate::data::unit;

pub(crate) fn run(ctx: &Context, args: &Args) -> Result<()> {
    let [pages, degree, iterations, parts] = args.numbers()?;
    let by_page = Partitioner::hash(parts as usize);
    let links = ctx
        .range(0..pages.saturating_mul(degree), parts as usize)
        .with((pages, degree))
        .map(|(pages, degree), id| {
            let u = unit(id);
            ((id / degree) as u32, (u * u * *pages as f64) as u32)
        })
        .shuffle_into(&by_page)
        .group_by_key()
        .cache();
    let mut ranks = links.map_values(|_| 1.0);
    for _ in 0..iterations {
        ranks = links
            .join(&ranks)
            .values()
            .flat_map(|(targets, rank)| {
                let share = rank / targets.len() as f64;
                targets.into_iter().map(move |target| (target, share))
            })
            .shuffle_into(&by_page)
            .reduce_by_key(|a, b| a + b)
            .map_values(|sum| 0.15 + 0.85 * sum);
    }
    for (page, rank) in ranks.take_ordered_by(5, |a, b| b.1.total_cmp(&a.1))? {
        println!("{page} {rank:.3}");
    }
    links.unpersist();
    Ok(())
}
