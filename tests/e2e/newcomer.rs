//! Programs that a newcomer writes, compiled against the library.

use std::path::Path;

use bobbin_tests::{Cluster, Outcome, Process, Sandbox, assert_mentions, library};

/// Compiles `source` as `job` in the sandbox.
fn compile(sandbox: &Sandbox, source: &str) -> Outcome {
    let (main, library) = (sandbox.write("main.rs", source), library());
    let rustc = Path::new(env!("CARGO")).with_file_name("rustc");
    let mut command = sandbox.command(rustc);
    command
        .args(["--edition=2024", "-o", "job", "--extern"])
        .arg(format!("bobbin={}", library.display()));
    command.arg("-L").arg(library.parent().unwrap()).arg(main);
    Process::spawn(command).finish()
}

#[track_caller]
fn check_refused(body: &str, words: &[&str]) {
    let source = format!(
        "fn main() {{ bobbin::run(|ctx| {{ let rdd = ctx.range(0..9, 2);\n{body}\nOk(()) }}); }}"
    );
    let outcome = compile(&Sandbox::default(), &source);
    assert_mentions(&outcome.exited_with(1).stderr, &[words, &["main.rs:2"]].concat());
}

#[test]
fn every_kind_of_capture_fails_the_build_and_names_with() {
    for body in [
        "let step = 3; rdd.map(|n| n + step).count()?;",
        "let step = 3; rdd.map(move |n| n + step).count()?;",
        "let name = String::new(); rdd.filter(move |_| name.is_empty()).count()?;",
        "let most = 3; rdd.map(|n| (n, n)).reduce_by_key(|a, b| u64::min(a + b, most)).count()?;",
    ] {
        check_refused(body, &["captures a variable", "`.with`"]);
    }
}

#[test]
fn using_an_rdd_in_a_task_fails_the_build_and_names_the_cures() {
    for body in [
        "rdd.map(|_| rdd.count().unwrap()).count()?;",
        "rdd.with(rdd.clone()).map(|inner, _| inner.count().unwrap()).count()?;",
    ] {
        check_refused(body, &["can't use an RDD", "`join`", "`broadcast`"]);
    }
}

#[test]
fn the_guides_first_program_runs_in_cluster_mode() {
    let guide = include_str!("../../docs/programming-guide.md");
    let (_, rest) = guide.split_once("```rust,no_run\n").unwrap();
    let cluster = Cluster::start(2);
    compile(&cluster, rest.split_once("```").unwrap().0).success();
    cluster.write("logs/a.log", "spin the bobbin\nthe end of the thread\n");
    assert_eq!(
        cluster.job(Path::new("./job"), ["logs"]).run().success().lines().next(),
        Some("3 the")
    );
}
