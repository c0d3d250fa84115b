//! One job of many tasks that do next to nothing.

use bobbin::{Context, Result};

use crate::Args;

pub(crate) fn run(ctx: &Context, args: &Args) -> Result<()> {
    let [count] = args.numbers()?;
    println!("count {}", ctx.range(0..count, count as usize).count()?);
    Ok(())
}
