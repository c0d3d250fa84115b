//! Runs a task at a gate for each of these nodes, which it prefers, and prints where they ran.

use bobbin::{Context, Result};

pub(crate) fn run(ctx: &Context, gate: &str, nodes: &[&str]) -> Result<()> {
    let tasks = nodes.iter().map(|node| (vec![()], vec![node.to_string()]));
    let mut ran = ctx
        .parallelize_with_nodes(tasks)
        .with(gate.to_owned())
        .map(|gate, ()| {
            crate::gate::pass(gate);
            bobbin::task().node().to_owned()
        })
        .collect()?;
    ran.sort();
    println!("{}", ran.join(" "));
    Ok(())
}
