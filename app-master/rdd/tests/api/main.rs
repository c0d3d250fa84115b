//! The public API in local mode, one module a topic.

mod csv;
mod json_lines;
mod lifetimes;
mod mistakes;
mod overwriting;
#[cfg(feature = "parquet")]
mod parquet;
mod partitioned;
mod pipelines;
mod saving;
mod scale;
mod spark_answers;
mod statistics;
mod text;
mod text_peers;
mod values;

use bobbin::Context;
use proptest::test_runner::{Config, RngSeed};

fn local() -> Context {
    Context::local_with(2, 8 << 30).unwrap()
}

/// It has less memory than the process has used already, so every operator spills when it can.
fn cramped() -> Context {
    Context::local_with(2, 16 << 10).unwrap()
}

fn sorted<T: Ord>(mut records: Vec<T>) -> Vec<T> {
    records.sort();
    records
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T, bobbin::Error>, words: &[&str]) {
    let Err(error) = outcome else { panic!("it succeeded") };
    for word in words {
        assert!(error.to_string().contains(word), "{word:?} is not in: {error}");
    }
}

/// So many cases, the same in every run unless `PROPTEST_RNG_SEED` says otherwise.
fn seeded(cases: u32) -> Config {
    let default = Config::default();
    let rng_seed =
        if default.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { default.rng_seed };
    Config { cases, rng_seed, failure_persistence: None, ..default }
}
