//! Overwrites of partitioned folders.

use std::fs;
use std::path::Path;
use std::sync::Barrier;
use std::thread;

use bobbin::{Context, Error, Folder};
use serde::{Deserialize, Serialize};

use crate::{assert_fails, local, sorted};

#[derive(Clone, Serialize, Deserialize)]
struct Sale {
    day: u8,
    shop: u8,
    sum: u8,
}

/// Each sale in a partition of its own.
fn save(ctx: &Context, path: &Path, keys: &[&str], sales: &[[u8; 3]]) -> Result<(), Error> {
    let folder = keys.iter().fold(Folder::new(path).overwrite(), |it, key| it.partition_by(key));
    let records = sales.iter().map(|&[day, shop, sum]| Sale { day, shop, sum });
    ctx.parallelize(records, sales.len().max(1)).save_as_csv(folder)
}

fn read(ctx: &Context, path: &Path) -> Result<Vec<[u8; 3]>, Error> {
    ctx.csv::<Sale>(path)?.map(|it| [it.day, it.shop, it.sum]).collect().map(sorted)
}

#[test]
fn only_the_partitions_written_are_replaced_and_only_by_the_same_keys() {
    let (ctx, folder) = (local(), tempfile::tempdir().unwrap());
    let (path, keys) = (folder.path().join("out"), ["day", "shop"]);
    save(&ctx, &path, &keys, &[[1, 1, 1], [1, 1, 2], [1, 10, 3], [2, 1, 4]]).unwrap();
    save(&ctx, &path, &keys, &[[1, 1, 5], [3, 1, 6]]).unwrap();
    save(&ctx, &path, &keys, &[]).unwrap();
    for other in [&["day"][..], &["shop", "day"]] {
        assert_fails(save(&ctx, &path, other, &[[1, 1, 7]]), &["day=", "mix two layouts"]);
    }
    assert_eq!(read(&ctx, &path).unwrap(), [[1, 1, 5], [1, 10, 3], [2, 1, 4], [3, 1, 6]]);
    assert!(path.join("_SUCCESS").exists());
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);

    save(&ctx, &path, &[], &[[9, 9, 9]]).unwrap();
    assert_fails(save(&ctx, &path, &keys, &[[1, 1, 7]]), &["part-00000.csv", "mix two layouts"]);
    assert_eq!(read(&ctx, &path).unwrap(), [[9, 9, 9]]);
}

#[test]
fn a_commit_that_stops_halfway_is_refused_until_it_is_run_again() {
    let (ctx, folder) = (local(), tempfile::tempdir().unwrap());
    let path = folder.path().join("out");
    save(&ctx, &path, &["day"], &[[1, 0, 1], [3, 0, 1], [2, 0, 1]]).unwrap();
    // No file can be renamed over a folder.
    let obstacle = path.join("day=2/part-00001.csv");
    fs::create_dir(&obstacle).unwrap();
    let again = || save(&ctx, &path, &["day"], &[[1, 0, 2], [2, 0, 2]]);
    assert_fails(again(), &["cannot finish"]);
    for marked in ["", "day=2", "day=1/*.csv", "day=*/part-00000.csv"] {
        assert_fails(read(&ctx, &path.join(marked)), &["cut off", "run it again"]);
    }
    save(&ctx, &path, &["day"], &[[4, 0, 1]]).unwrap();
    assert!(!path.join("_SUCCESS").exists() && read(&ctx, &path).is_err());

    fs::remove_dir(obstacle).unwrap();
    again().unwrap();
    assert_eq!(read(&ctx, &path).unwrap(), [[1, 0, 2], [2, 0, 2], [3, 0, 1], [4, 0, 1]]);
    assert!(path.join("_SUCCESS").exists());
}

/// Saves the value 1 and the value 2 at once, each for its own days. Gives which saves succeeded.
fn race(path: &Path, days: [std::ops::Range<u8>; 2]) -> [bool; 2] {
    let start = Barrier::new(2);
    let run = |sum: u8| {
        let (ctx, days) = (local(), days[usize::from(sum) - 1].clone());
        let sales = ctx.parallelize(days.map(|day| Sale { day, shop: 0, sum }), 1);
        // So each has files of other names to remove.
        let folder = Folder::new(path).overwrite().partition_by("day");
        start.wait();
        let outcome = sales.save_as_csv(if sum == 1 { folder.gzip() } else { folder });
        outcome.map_err(|error| assert_fails::<()>(Err(error), &["at the same time"])).is_ok()
    };
    thread::scope(|scope| {
        let first = scope.spawn(|| run(1));
        let second = run(2);
        [first.join().unwrap(), second]
    })
}

#[test]
fn saves_at_the_same_time_succeed_side_by_side_and_never_mix() {
    let (ctx, folder) = (local(), tempfile::tempdir().unwrap());
    for round in 0..5 {
        let path = folder.path().join(round.to_string());
        let sums = || read(&ctx, &path).map(|all| Vec::from_iter(all.iter().map(|it| it[2])));
        for _ in ["new", "existing"] {
            assert_eq!(race(&path, [0..10, 10..20]), [true; 2]);
            assert_eq!(sums().unwrap(), [[1; 10], [2; 10]].concat());
            assert!(path.join("_SUCCESS").exists());
        }
        let succeeded = race(&path, [0..20, 0..20]);
        assert_eq!(path.join("_SUCCESS").exists(), sums().is_ok());
        match sums() {
            Ok(sums) => assert!(sums == [sums[0]; 20] && succeeded[usize::from(sums[0]) - 1]),
            Err(_) => assert_ne!(succeeded, [true; 2]),
        }
    }
}

#[test]
fn a_save_whose_folder_another_has_replaced_meanwhile_says_so() {
    static GATE: Barrier = Barrier::new(2);
    let folder = tempfile::tempdir().unwrap();
    let (ctx, path) = (local(), folder.path().join("out"));
    let slow = local().range(0..1, 1).map(|n| {
        if bobbin::task().attempt() == 0 {
            GATE.wait();
            GATE.wait();
        }
        n
    });
    thread::scope(|scope| {
        let slow = scope.spawn(|| slow.save_as_text_file(Folder::new(&path).overwrite()));
        GATE.wait();
        let quick = save(&ctx, &path, &[], &[[9, 9, 9]]);
        GATE.wait();
        quick.unwrap();
        assert_fails(slow.join().unwrap(), &["another save", "at the same time"]);
    });
    assert_eq!(read(&ctx, &path).unwrap(), [[9, 9, 9]]);
}
