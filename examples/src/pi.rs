//! Estimates pi from the share of random points that fall within a circle.

use bobbin::{Context, Result};

use crate::Args;
use crate::data::{ids, unit};

const POINTS: u64 = 100_000;

pub(crate) fn run(ctx: &Context, args: &Args) -> Result<()> {
    let [slices] = args.numbers()?;
    let inside = ids(ctx, slices, POINTS).filter(|id| {
        let (x, y) = (unit(2 * id), unit(2 * id + 1));
        x * x + y * y <= 1.0
    });
    println!("pi {:.6}", 4.0 * inside.count()? as f64 / (slices * POINTS) as f64);
    Ok(())
}
