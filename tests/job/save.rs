//! Saves the numbers below 100, after a shuffle, in two tasks that wait at a gate.

use bobbin::{Context, Folder, Result};

pub(crate) fn run(ctx: &Context, path: &str, gate: &str) -> Result<()> {
    let numbers = ctx.range(0..100, 2).repartition(2).with(gate.to_owned()).map(|gate, n| {
        crate::gate::pass(gate);
        n
    });
    Ok(numbers.save_as_text_file(Folder::new(path).overwrite())?)
}
