//! `test-job SCENARIO ARGS`: jobs that misbehave, or that a test can steer. One file a scenario.

mod abort;
mod callers;
mod echo;
mod elastic;
mod gate;
mod hog;
mod hold;
mod hot_key;
mod keys;
mod leftovers;
mod many_spills;
mod panic;
mod placed;
mod read;
mod remote_cache;
mod rounds;
mod save;
mod showcase;
mod store;
mod trouble;
mod values;
mod wide_shuffle;

use std::process::ExitCode;

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    bobbin::run(|ctx| match args[..] {
        ["abort"] => abort::run(ctx),
        ["overflow"] => abort::overflow(ctx),
        ["slow", seconds] => trouble::slow(ctx, seconds.parse()?),
        ["bad-first-node"] => trouble::bad_first_node(ctx),
        ["callers", gate] => callers::run(ctx, gate),
        ["echo", lines, code] => echo::run(lines.parse().unwrap(), code.parse().unwrap()),
        ["elastic", cache, gate, rest] => elastic::run(ctx, cache.parse()?, gate, rest),
        ["placed", gate, ref nodes @ ..] => placed::run(ctx, gate, nodes),
        ["hog"] => hog::run(ctx),
        ["hold", gate] => hold::run(ctx, gate),
        ["panic", path, failures] => panic::run(ctx, path, failures.parse().unwrap()),
        ["read", path, variable] => read::run(ctx, path, variable),
        ["remote-cache", gate] => remote_cache::run(ctx, gate),
        ["hot-key", operator, size] => hot_key::run(ctx, operator, size.parse().unwrap()),
        ["keys", gate] => keys::run(ctx, gate),
        ["leftovers", first, last] => leftovers::run(ctx, first, last),
        ["many-spills", runs] => many_spills::run(runs.parse().unwrap()),
        ["rounds", enough, end] => rounds::run(ctx, enough, end),
        ["save", path, gate] => save::run(ctx, path, gate),
        ["long-save", count, folder] => trouble::long_save(ctx, count.parse()?, folder),
        ["showcase", gate, size] => showcase::run(ctx, gate, size.parse()?),
        ["store", ref step @ ..] => store::run(ctx, step),
        ["straggler"] => trouble::straggler(ctx),
        ["bad-node", node] => trouble::bad_node(ctx, node),
        ["unsteady", gate] => trouble::unsteady(ctx, gate),
        ["two-saves", gate] => trouble::two_saves(ctx, gate),
        ["values", how, gate] => values::run(ctx, how, gate),
        ["wide-shuffle", maps, reducers] => wide_shuffle::run(ctx, maps, reducers),
        _ => panic!("there is no scenario {args:?}"),
    })
}
