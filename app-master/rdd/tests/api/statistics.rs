//! Samples and estimates.

use crate::{assert_fails, local};

#[test]
fn a_sample_has_about_its_share_and_repeats_with_its_seed() {
    let numbers = local().range(0..40_000, 4);
    for (replace, fraction) in
        [(false, 0.0), (false, 0.25), (false, 1.0), (true, 0.0), (true, 0.25), (true, 2.0)]
    {
        let sample = numbers.sample(replace, fraction, 1).collect().unwrap();
        let expected = 40_000.0 * fraction;
        assert!((sample.len() as f64 - expected).abs() <= 4.0 * f64::sqrt(expected), "{fraction}");
        assert_eq!(sample.windows(2).any(|two| two[0] == two[1]), replace && fraction > 0.0);
        assert_eq!(sample, numbers.sample(replace, fraction, 1).collect().unwrap());
    }
    assert_ne!(numbers.sample(false, 0.5, 1).take(20), numbers.sample(false, 0.5, 2).take(20));
}

#[test]
fn a_taken_sample_is_even_over_uneven_partitions() {
    let ctx = local();
    let numbers =
        ctx.union(&[ctx.range(0..9000, 1), ctx.range(0..0, 1), ctx.range(9000..10_000, 5)]);
    for replace in [false, true] {
        let drawn = numbers.take_sample(replace, 2000, 7).unwrap();
        let late = drawn.iter().filter(|n| **n >= 9000).count();
        assert!(drawn.len() == 2000 && (150..250).contains(&late) && !drawn.is_sorted(), "{late}");
        assert_eq!(ctx.range(0..0, 2).take_sample(replace, 3, 7).unwrap(), [0; 0]);
    }
}

#[test]
fn a_distinct_count_is_within_its_error_at_every_scale() {
    let ctx = local();
    for count in [0, 1, 100, 3000, 10_000, 200_000] {
        let twice = ctx.range(0..2 * count, 3).map(|n| n / 2);
        let estimate = twice.count_approx_distinct(0.02).unwrap();
        assert!(estimate.abs_diff(count) as f64 <= 0.06 * count as f64, "{estimate} for {count}");
    }
    assert_fails(ctx.range(0..1, 1).count_approx_distinct(0.0), &["0.001"]);
}

#[test]
fn a_variance_survives_a_large_mean() {
    let stats = local().parallelize([1.0, 2.0, 3.0, 4.0].map(|x| x + 1e9), 3).stats().unwrap();
    assert_eq!((stats.variance(), stats.sum()), (1.25, 4e9 + 10.0));
}

#[test]
fn a_histogram_of_equal_numbers_has_one_bucket_and_one_of_nan_is_an_error() {
    let ctx = local();
    assert_eq!(ctx.parallelize([2.0, 2.0], 2).histogram(5).unwrap(), (vec![2.0, 2.0], vec![2]));
    assert_fails(ctx.parallelize([1.0, f64::NAN, 2.0], 1).histogram(2), &["NaN"]);
    assert_fails(ctx.empty().histogram(2), &["a number"]);
    assert_fails(ctx.empty().histogram_between(&[1.0, 0.0]), &["ascending"]);
}

#[test]
fn partitions_merge_in_order_also_in_a_tree() {
    let texts = local().range(0..300, 100).map(|n| format!("{n} "));
    let whole: String = (0..300).map(|n| format!("{n} ")).collect();
    assert_eq!(texts.reduce(|a, b| a + &b).unwrap(), whole);
    for (depth, stages) in [(1, 1), (2, 2), (3, 3)] {
        assert_eq!(texts.tree_reduce(|a, b| a + &b, depth).unwrap(), whole);
        assert_eq!(texts.context().last_job().unwrap().stages, stages);
    }
    let by_key = texts.map(|text| ((), text)).reduce_by_key(|a, b| a + &b);
    assert_eq!(by_key.values().collect().unwrap(), [whole]);
}
