//! Many jobs that do next to nothing, one after the other.

use bobbin::{Context, Result};

use crate::Args;

pub(crate) fn run(ctx: &Context, args: &Args) -> Result<()> {
    let [count] = args.numbers()?;
    let two = ctx.range(0..2, 2);
    println!("count {}", (0..count).map(|_| two.count()).sum::<Result<u64, _>>()?);
    Ok(())
}
