//! The nightly log job.

use bobbin::{Context, Date, Timestamp};
use bobbin_tests::Cluster;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Visit {
    day: Date,
    address: String,
    country: Option<String>,
    start: Timestamp,
    end: Timestamp,
    pages: Vec<String>,
    bytes: i64,
}

fn line(address: &str, time: &str, page: &str, bytes: &str) -> String {
    format!("{address} - - [{time}] \"GET {page} HTTP/1.1\" 200 {bytes} \"-\" \"a \\\"b\\\"\"\n")
}

fn saved(cluster: &Cluster) -> Vec<String> {
    let visits = Context::local().unwrap().parquet::<Visit>(cluster.path("visits")).unwrap();
    let describe = |it: Visit| {
        let (minute, seconds) =
            (it.start.time_of_day().as_secs() / 60, it.end.since(it.start).unwrap().as_secs());
        let (country, pages) = (it.country.unwrap_or("nowhere".into()), it.pages.concat());
        format!("{} {minute} {seconds} {} {country} {pages} {}", it.day, it.address, it.bytes)
    };
    let mut visits = visits.map(describe).collect().unwrap();
    visits.sort();
    visits
}

#[test]
fn requests_become_visits_by_day_and_a_run_replaces_only_its_own_day() {
    let cluster = Cluster::start(2);
    let countries =
        "First,Last,Country\r\n2001:db8::,2001:db8::ff,Peru\r\n192.0.2.0,192.0.2.9,Mali\r\n";
    cluster.write("countries.csv", countries);
    let first = [
        line("192.0.2.1", "30/Jan/2026:01:30:00 +0000", "/b", "20"),
        line("192.0.2.1", "30/Jan/2026:02:00:01 +0000", "/c", "-"),
        "not a request\n".to_owned(),
        line("192.0.2.10", "31/Jan/2026:00:10:00 +0000", "/d", "1"),
    ];
    let second = [
        line("192.0.2.1", "30/Jan/2026:01:00:00 +0000", "/a", "300"),
        line("2001:db8::1", "31/Jan/2026:00:30:00 +0100", "/e", "5"),
    ];
    cluster.write("logs/first.log", first.concat());
    cluster.write("logs/second.log", second.concat());
    let run = |day, logs| cluster.example(["visits", day, logs, "countries.csv", "visits"]).run();
    assert_eq!(run("2026-01-30", "logs").success(), "visits 3\nunreadable lines 1\n");
    assert!(!cluster.path("visits/day=2026-01-31").exists());
    assert_eq!(run("2026-01-31", "logs").success(), "visits 1\nunreadable lines 1\n");
    let mut expected = [
        "2026-01-30 120 0 192.0.2.1 Mali /c 0",
        "2026-01-30 1410 0 2001:db8::1 Peru /e 5",
        "2026-01-30 60 1800 192.0.2.1 Mali /a/b 320",
        "2026-01-31 10 0 192.0.2.10 nowhere /d 1",
    ];
    assert_eq!(saved(&cluster), expected);
    assert!(cluster.path("visits/day=2026-01-31").is_dir());

    // This log begins before midnight, with a visit that ends after it.
    let late = [
        line("192.0.2.8", "30/Jan/2026:23:55:00 +0000", "/g", "1"),
        line("192.0.2.8", "31/Jan/2026:00:05:00 +0000", "/h", "1"),
        line("192.0.2.9", "31/Jan/2026:00:20:00 +0000", "/f", "7"),
    ];
    cluster.write("late.log", late.concat());
    assert_eq!(run("2026-01-31", "late.log").success(), "visits 1\nunreadable lines 0\n");
    expected[3] = "2026-01-31 20 0 192.0.2.9 Mali /f 7";
    assert_eq!(saved(&cluster), expected);
}
