//! A task that takes its executor with it, every time.

use bobbin::{Context, Result};

pub(crate) fn run(ctx: &Context) -> Result<()> {
    ctx.range(0..1, 1).filter(|_| std::process::abort()).count()?;
    Ok(())
}
