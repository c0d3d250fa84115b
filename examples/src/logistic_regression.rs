//! Gradient descent: a job for each step, over cached points that are borrowed in place.

use bobbin::{Context, Result};

use crate::Args;
use crate::data::unit;

pub(crate) fn run(ctx: &Context, args: &Args) -> Result<()> {
    let [count, dimensions, iterations, parts] = args.numbers()?;
    let points = ctx.range(0..count, parts as usize).with(dimensions).map(|&dimensions, id| {
        let label = if id % 2 == 0 { 1.0 } else { -1.0 };
        let x = (0..dimensions).map(|d| unit(id * dimensions + d) - 0.5 + 0.1 * label);
        (label, x.collect::<Vec<f64>>())
    });
    let points = points.cache();
    let mut weights = vec![0.0; dimensions as usize];
    for _ in 0..iterations {
        let gradients = points.with(weights.clone()).map_partitions(|weights, points| {
            let mut sum = vec![0.0; weights.len()];
            points.for_each_ref(|(label, x)| {
                let dot: f64 = weights.iter().zip(x).map(|(w, x)| w * x).sum();
                let scale = (1.0 / (1.0 + (-label * dot).exp()) - 1.0) * label;
                sum.iter_mut().zip(x).for_each(|(sum, x)| *sum += scale * x);
            });
            [sum]
        });
        let gradient = gradients.reduce(|a, b| a.iter().zip(b).map(|(a, b)| a + b).collect())?;
        weights.iter_mut().zip(gradient).for_each(|(w, slope)| *w -= slope / count as f64);
    }
    points.unpersist();
    println!("weights{}", weights.iter().map(|w| format!(" {w:.4}")).collect::<String>());
    Ok(())
}
