//! `run-example NAME ARGS...`: example jobs, one to a file.

mod args;
mod chain;
mod convert;
mod data;
mod formats;
mod group_by_test;
mod jobs;
mod join_dag;
mod k_means;
mod logistic_regression;
mod own_scheduler;
mod page_rank;
mod pi;
mod queries;
mod short_beside_long;
mod sort;
mod tasks;
mod tpch_q1;
mod tpch_q3;
mod visits;
mod word_count;

use std::process::ExitCode;
use std::time::Instant;

use args::Args;
use bobbin::{Context, Result};

/// An example's name, its arguments, and its driver.
type Example = (&'static str, &'static str, fn(&Context, &Args) -> Result<()>);

const EXAMPLES: &[Example] = &[
    ("word-count", "FILES...", word_count::run),
    ("pi", "SLICES", pi::run),
    ("group-by-test", "MAPPERS PAIRS BYTES REDUCERS", group_by_test::run),
    ("join-dag", "", join_dag::run),
    ("sort", "MAPPERS RECORDS REDUCERS", sort::run),
    ("page-rank", "PAGES DEGREE ITERATIONS PARTITIONS", page_rank::run),
    ("logistic-regression", "POINTS DIMENSIONS ITERATIONS PARTITIONS", logistic_regression::run),
    ("k-means", "POINTS CLUSTERS PARTITIONS", k_means::run),
    ("convert", "IN OUT", convert::run),
    ("tpch-q1", "LINEITEM", tpch_q1::run),
    ("tpch-q3", "CUSTOMER ORDERS LINEITEM", tpch_q3::run),
    ("visits", "DAY LOGS COUNTRIES OUT", visits::run),
    ("tasks", "COUNT", tasks::run),
    ("jobs", "COUNT", jobs::run),
    ("chain", "LENGTH", chain::run),
    ("short-beside-long", "LONG-TASKS SHORT-TASKS MILLISECONDS", short_beside_long::run),
    ("queries", "TABLES ROWS CLIENTS QUERIES", queries::run),
];

fn main() -> ExitCode {
    let mut words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let name = words.next().unwrap_or_default();
    let Some(&(name, usage, example)) = EXAMPLES.iter().find(|example| example.0 == name) else {
        let known = EXAMPLES.iter().map(|(name, usage, _)| format!("  {name} {usage}\n"));
        let help = format!("usage: run-example NAME ARGS...\n{}", known.collect::<String>());
        if ["--help", "-h"].contains(&&*name) {
            print!("{help}");
            return ExitCode::SUCCESS;
        }
        eprint!("error: there is no example `{name}`\n{help}");
        return ExitCode::from(2);
    };
    own_scheduler::job().run(|ctx| {
        let args = Args::new(name, usage, words.collect())?;
        ctx.wait_for_executors()?;
        let started = Instant::now();
        example(ctx, &args)?;
        eprintln!("seconds {:.4}", started.elapsed().as_secs_f64());
        Ok(())
    })
}
