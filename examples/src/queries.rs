//! Clients that each scan cached tables, one after another. Try `--scheduler fifo` and `locality`.

use std::thread;

use bobbin::{Context, Rdd, Result};

use crate::Args;
use crate::data::mix;

/// For each partition, the sum of its rows and the node that added them up.
fn scan(table: &Rdd<u64>) -> Rdd<(u64, String)> {
    table.map_partitions(|rows| {
        let mut sum = 0u64;
        rows.for_each_ref(|row| sum += mix(*row) >> 40);
        [(sum, bobbin::task().node().to_owned())]
    })
}

pub(crate) fn run(ctx: &Context, args: &Args) -> Result<()> {
    let [tables, rows, clients, queries] = args.numbers()?;
    let table = |at| ctx.range(at * rows..(at + 1) * rows, 1).map(mix).cache();
    let tables = Vec::from_iter((0..tables.max(1)).map(table));
    // One job loads them all, so that they spread over the executors.
    let homes = tables.iter().fold(ctx.empty(), |all, table| all.union(&scan(table))).collect()?;

    let query = |number| {
        let at = (mix(number) % tables.len() as u64) as usize;
        let (sum, node) = scan(&tables[at]).first()?;
        Ok((sum, node == homes[at].1))
    };
    let answers = thread::scope(|threads| {
        let client = |id| {
            threads.spawn(move || Vec::from_iter((id * queries..(id + 1) * queries).map(query)))
        };
        let clients = Vec::from_iter((0..clients).map(client));
        let answers = clients.into_iter().flat_map(|one| one.join().expect("it does not panic"));
        answers.collect::<Result<Vec<_>>>()
    })?;
    println!("sum {}", answers.iter().map(|(sum, _)| sum).sum::<u64>());
    let local = answers.iter().filter(|(_, local)| *local).count();
    eprintln!("{local} of {} queries ran on their table's node", answers.len());
    Ok(())
}
