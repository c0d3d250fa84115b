//! Reduces by keys whose hashes might differ between processes, and prints the rows.

use bobbin::{Context, Result};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
enum Kind {
    Plain,
    Named(Option<String>),
}

pub(crate) fn run(ctx: &Context, gate: &str) -> Result<()> {
    ctx.wait_for_executors()?;
    let pairs = ctx.range(0..300, 2).with(gate.to_owned()).map(|gate, n| {
        crate::gate::pass(gate);
        let kinds = [Kind::Plain, Kind::Named(None), Kind::Named(Some("x".to_owned()))];
        (kinds[n as usize % 3].clone(), 1)
    });
    let mut rows = pairs.shuffle_into(64).reduce_by_key(|a, b| a + b).collect()?;
    rows.sort();
    println!("{rows:?}");
    Ok(())
}
