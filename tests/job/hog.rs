//! A task that takes 512 MiB behind the engine's back, and keeps it.

use bobbin::{Context, Result};

pub(crate) fn run(ctx: &Context) -> Result<()> {
    ctx.range(0..1, 1).for_each(|_| {
        let _taken = std::hint::black_box(vec![1u8; 512 << 20]);
        loop {
            std::thread::park();
        }
    })?;
    Ok(())
}
