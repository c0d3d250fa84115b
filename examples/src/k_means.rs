//! Lloyd's k-means, on points scattered around (0, 0), (10, 10), (20, 20) and so on. It prints each
//! centre and its number of points.

use bobbin::{Context, Result};

use crate::Args;
use crate::data::unit;

type Point = [f64; 2];

/// It stops once no centre moves by more than the root of this, or after so many rounds.
const SETTLED: f64 = 1e-9;
const ROUNDS: usize = 100;

fn squared_distance(a: &Point, b: &Point) -> f64 {
    (a[0] - b[0]).powi(2) + (a[1] - b[1]).powi(2)
}

fn nearest(centres: &[Point], point: &Point) -> usize {
    let distances = centres.iter().map(|centre| squared_distance(centre, point)).enumerate();
    distances.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(index, _)| index)
}

pub(crate) fn run(ctx: &Context, args: &Args) -> Result<()> {
    let [count, clusters, parts] = args.numbers()?;
    if clusters == 0 {
        return Err("k-means needs at least one cluster".into());
    }
    let points = ctx.range(0..count, parts as usize).with(clusters).map(|clusters, id| {
        [2 * id, 2 * id + 1].map(|at| 10.0 * (id % clusters) as f64 + 8.0 * (unit(at) - 0.5))
    });
    let points = points.cache();
    let mut centres = points.take(clusters as usize)?;
    let mut sizes = vec![0; centres.len()];
    for _ in 0..ROUNDS {
        let sums = points
            .with(centres.clone())
            .map(|centres, point| (nearest(centres, &point), (point, 1u64)))
            .reduce_by_key(|(a, m), (b, n)| ([a[0] + b[0], a[1] + b[1]], m + n));
        let mut moved = 0.0;
        sizes.fill(0);
        for (index, (sum, size)) in sums.collect()? {
            let mean = sum.map(|sum| sum / size as f64);
            moved = squared_distance(&centres[index], &mean).max(moved);
            (centres[index], sizes[index]) = (mean, size);
        }
        if moved <= SETTLED {
            break;
        }
    }
    for ([x, y], size) in centres.iter().zip(sizes) {
        println!("{x:.3} {y:.3} {size}");
    }
    Ok(())
}
