//! The examples give the right answers in every mode.

use std::collections::BTreeSet;
use std::path::Path;

use bobbin_tests::{Cluster, Mode};

#[track_caller]
fn check(cluster: &Cluster, args: &[&str], expected: &str) {
    for mode in Mode::ALL {
        let outcome = cluster.example(args.iter().copied()).mode(mode).run();
        assert_eq!(outcome.success(), expected, "{args:?} in {mode:?} mode");
    }
}

/// The generator of the examples' data, SplitMix64.
fn mix(counter: u64) -> u64 {
    let z = (counter + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ z >> 31
}

/// What `word-count` must print for the files that match `files`, which `cat` unpacks.
fn coreutils_count(cluster: &Cluster, cat: &str, files: &str) -> String {
    cluster.shell(&format!(
        r#"for file in {files}; do {cat} "$file"; echo; done |
               tr -s ' \t\f\r' '\n' | grep -av '^$' > words
           sort words | uniq -c | sed 's/^ *//' > counts
           echo words $(wc -l < words)
           echo distinct $(wc -l < counts)
           sort -k1,1nr -k2 counts | sed 10q"#
    ))
}

#[test]
fn pi_has_the_known_value() {
    check(&Cluster::start(2), &["pi", "1"], "pi 3.144000\n");
}

#[test]
fn join_dag_does_not_shuffle_the_grouped_side_again() {
    check(&Cluster::start(2), &["join-dag"], "rows 40\nsum 69110\nstages 3\n");
}

#[test]
fn group_by_test_finds_every_key() {
    let keys: BTreeSet<_> = (0..80_000).map(|id| mix(id) >> 33).collect();
    assert!(keys.len() < 80_000, "at this size some keys should repeat");
    let expected = format!("pairs 80000\nkeys {}\n", keys.len());
    check(&Cluster::start(2), &["group-by-test", "8", "10000", "8", "5"], &expected);
}

#[test]
fn group_by_test_runs_two_jobs_and_generates_its_records_once() {
    let cluster = Cluster::start(2);
    for mode in Mode::SUBMITTED {
        let outcome = cluster.example(["group-by-test", "6", "100", "100", "4"]).mode(mode).run();
        let status = cluster.status(&outcome.exited_with(0).app());
        assert_eq!((status.counter("jobs"), status.counter("stages")), (2, 1 + 2));
        assert_eq!(status.counter("tasks"), 6 + (6 + 4));
        assert_eq!(status.counter("blocks_cached"), 6);
        assert_eq!(status.counter("cache_hits_local") + status.counter("cache_hits_remote"), 6);
    }
}

#[test]
fn word_count_of_a_folder_agrees_with_coreutils() {
    // Only Debian and its kin have the first.
    let folders = ["/usr/share/common-licenses", concat!(env!("CARGO_MANIFEST_DIR"), "/e2e")];
    let cluster = Cluster::start(2);
    for folder in folders.into_iter().filter(|folder| Path::new(folder).exists()) {
        let expected = coreutils_count(&cluster, "cat", &format!("'{folder}'/*"));
        check(&cluster, &["word-count", folder], &expected);
    }
}

#[test]
fn word_count_of_a_glob_of_gzip_files_agrees_with_coreutils() {
    let cluster = Cluster::start(2);
    cluster.shell(concat!(
        "mkdir logs; cp '",
        env!("CARGO_MANIFEST_DIR"),
        "'/src/*.rs logs; gzip logs/*
         cat logs/*.gz > many-members; mv many-members logs/all.gz
         echo not in the glob > logs/notes.txt"
    ));
    let expected = coreutils_count(&cluster, "gzip -dc", "logs/*.gz");
    check(&cluster, &["word-count", "logs/*.gz"], &expected);
}
