//! One key whose values take `mebibytes`, through one operator.

use bobbin::{Bytes, Context, Order, Result};

const VALUE_BYTES: u64 = 16 << 10;

pub(crate) fn run(ctx: &Context, operator: &str, mebibytes: u64) -> Result<()> {
    let pairs = ctx.range(0..(mebibytes << 20) / VALUE_BYTES, 4).map(|n| {
        let mut value = vec![1; VALUE_BYTES as usize];
        value[..8].copy_from_slice(&n.to_be_bytes());
        ("hot".to_owned(), Bytes::from(value))
    });
    let small = ctx.parallelize([("hot".to_owned(), ())], 1);
    let records = match operator {
        "reduce" => pairs.reduce_by_key(Bytes::max).count()?,
        "sort" => pairs.sort_by_key(Order::Ascending).map(|_| 1).sum()?,
        // `sum` sees whole partitions, so the skewed one is not split.
        "join-left" => pairs.join(&small).map(|_| 1).sum()?,
        "join-right" => small.join(&pairs).map(|_| 1).sum()?,
        "cache" => pairs.persist(bobbin::Storage::MemoryAndDisk).map(|_| 1).sum()?,
        _ => pairs.group_by_key().map(|(_, group)| group.len() as u64).sum()?,
    };
    println!("records {records}");
    Ok(())
}
