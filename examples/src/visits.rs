//! A nightly job: turns a web server's logs into visits, and saves those that start on DAY, in UTC,
//! as that day's folder of Parquet. Running it again replaces only that day.
//!
//! The logs are in Apache's combined format. Give those of the neighbouring days too, so that a
//! visit across midnight is whole and counts once. COUNTRIES is a CSV file of ranges of addresses,
//! with the columns `first`, `last` and `country`.

use std::net::IpAddr;
use std::time::Duration;

use bobbin::{Context, Date, Folder, Result, Timestamp};
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::Args;

/// A longer pause between two requests ends a visit.
const PAUSE: Duration = Duration::from_secs(30 * 60);
const LINE: &str = r#"^(\S+) \S+ \S+ \[([^\]]+)\] "\S+ (\S+)[^"]*" \d{3} (\d+|-) "(?:[^"\\]|\\.)*" "((?:[^"\\]|\\.)*)""#;

#[derive(Clone, Serialize, Deserialize)]
struct Block {
    first: IpAddr,
    last: IpAddr,
    country: String,
}

/// An address, and the browser at it.
type Visitor = (IpAddr, String);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Request {
    time: Timestamp,
    page: String,
    bytes: i64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Visit {
    /// Of its start, in UTC.
    day: Date,
    address: IpAddr,
    country: Option<String>,
    start: Timestamp,
    end: Timestamp,
    pages: Vec<String>,
    bytes: i64,
}

fn parse(pattern: &Regex, line: &str) -> Option<(Visitor, Request)> {
    let (_, [address, time, page, bytes, browser]) = pattern.captures(line)?.extract();
    let time = Timestamp::parse(time, "%d/%b/%Y:%H:%M:%S %z").ok()?;
    let bytes = if bytes == "-" { 0 } else { bytes.parse().ok()? };
    Some(((address.parse().ok()?, browser.to_owned()), Request { time, page: page.into(), bytes }))
}

/// `blocks` are in order, and don't overlap.
fn country(blocks: &[Block], address: IpAddr) -> Option<String> {
    let block = blocks.get(blocks.partition_point(|block| block.last < address))?;
    (block.first <= address).then(|| block.country.clone())
}

fn visits(blocks: &[Block], address: IpAddr, mut requests: Vec<Request>) -> Vec<Visit> {
    requests.sort();
    let runs = requests.chunk_by(|before, after| after.time <= before.time + PAUSE);
    runs.map(|run| Visit {
        day: run[0].time.date(),
        address,
        country: country(blocks, address),
        start: run[0].time,
        end: run[run.len() - 1].time,
        pages: run.iter().map(|request| request.page.clone()).collect(),
        bytes: run.iter().map(|request| request.bytes).sum(),
    })
    .collect()
}

pub(crate) fn run(ctx: &Context, args: &Args) -> Result<()> {
    let [day, logs, countries, output] = args.texts();
    let day: Date = day.parse()?;
    let mut blocks = ctx.csv::<Block>(countries)?.collect()?;
    blocks.sort_by_key(|block| block.first);
    let pattern = ctx.per_executor((), |()| Regex::new(LINE).expect("the pattern is valid"));
    let (unreadable, found) = (ctx.accumulator::<u64>(), ctx.accumulator::<u64>());
    ctx.text_file(bobbin::Files::new(logs).lossy())?
        .with((pattern, unreadable.clone()))
        .filter_map(|(pattern, unreadable), line| {
            let request = parse(pattern, &line);
            unreadable.add(request.is_none().into());
            request
        })
        .group_by_key()
        .with((ctx.broadcast(blocks), found.clone(), day))
        .flat_map(|(blocks, found, day), ((address, _), requests)| {
            let mut visits = visits(blocks, address, requests);
            visits.retain(|visit| visit.day == *day);
            found.add(visits.len() as u64);
            visits
        })
        .save_as_parquet(Folder::new(output).partition_by("day").overwrite())?;
    println!("visits {}\nunreadable lines {}", found.value(), unreadable.value());
    Ok(())
}
