//! Reads and saves at a path or a URL, one step a run.

use std::collections::BTreeMap;

use bobbin::{Bytes, Context, Date, Decimal, Files, Folder, Result, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Visit {
    city: String,
    number: u8,
}

/// A row of `parquet_peers/peers.py`.
#[derive(Clone, Serialize, Deserialize)]
struct Sample {
    id: i64,
    small: Option<i16>,
    ok: Option<bool>,
    ratio: Option<f64>,
    name: Option<String>,
    raw: Option<Bytes>,
    born: Option<Date>,
    seen: Option<Timestamp>,
    tip: Option<Decimal<1>>,
    price: Option<Decimal<2>>,
    total: Option<Decimal<6>>,
    scores: Option<Vec<Option<i32>>>,
    home: Option<Home>,
    stock: Option<BTreeMap<String, Option<i64>>>,
    city: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Home {
    street: Option<String>,
    since: Option<Date>,
}

/// A line of a thousand bytes.
fn wide(n: u64) -> String {
    format!("{n:05} ") + &"x".repeat(993)
}

pub(crate) fn run(ctx: &Context, args: &[&str]) -> Result<()> {
    match *args {
        ["print", path] => println!("{}", ctx.text_file(path)?.collect()?.join(" ")),
        ["names", path] => println!("{}", ctx.binary_files(path)?.keys().collect()?.join("|")),
        ["new", path] => ctx.range(0..2, 3).save_as_text_file(path)?,
        ["numbers", path, count, parts] => {
            let numbers = ctx.range(0..count.parse()?, parts.parse()?);
            numbers.save_as_text_file(Folder::new(path).overwrite())?;
        }
        ["double", path] => {
            let doubled = ctx.text_file(path)?.map(|line| line.repeat(2));
            doubled.save_as_text_file(Folder::new(path).overwrite().zstd())?;
        }
        // The second read is of files that the save has replaced.
        ["stale", path] => {
            let lines = ctx.text_file(path)?;
            lines
                .map(|line| line.replace('0', "9"))
                .save_as_text_file(Folder::new(path).overwrite())?;
            lines.count()?;
        }
        ["checkpoints", path] => {
            let mut numbers = ctx.range(0..4, 2);
            for _ in 0..2 {
                numbers = numbers.map(|n| n + 1).checkpoint(Folder::new(path).overwrite())?;
            }
            println!("{:?} {}", numbers.collect()?, ctx.object_file::<u64>(path)?.count()?);
        }
        // Two files of 10 MB. Each task stops at the gate with its upload under way, and then
        // fails if told to.
        ["wide", path, gate, fails] => {
            let args = (gate.to_owned(), fails.parse::<bool>()?);
            let lines = ctx.range(0..20_000, 2).with(args).try_map(|(gate, fails), n| {
                if n % 10_000 == 9_999 {
                    crate::gate::pass(gate);
                    if *fails {
                        return Err("told to fail".into());
                    }
                }
                Ok(wide(n))
            });
            lines.save_as_text_file(Folder::new(path).overwrite())?;
        }
        ["check-wide", path] => {
            let lines = ctx.text_file(Files::new(path).min_partitions(7))?;
            let numbers = lines.try_map(|line| Ok(line[..5].parse::<u64>()?)).collect()?;
            println!("{}", numbers.into_iter().eq(0..20_000));
        }
        // Overwrites a partition for each city, in both formats, and prints all that they then hold.
        ["cities", path, number, ref cities @ ..] => {
            let number = number.parse()?;
            let visits = cities.iter().map(|&city| Visit { city: city.into(), number });
            let visits = ctx.parallelize(visits, 2);
            let [csv, parquet] = ["csv", "parquet"].map(|format| format!("{path}/{format}"));
            let by_city = |path| Folder::new(path).overwrite().partition_by("city");
            visits.save_as_csv(by_city(&csv))?;
            visits.save_as_parquet(by_city(&parquet))?;
            for all in [ctx.csv::<Visit>(&csv)?, ctx.parquet(&parquet)?] {
                let mut all = all.map(|it| format!("{}:{}", it.city, it.number)).collect()?;
                all.sort();
                println!("{}", all.join("|"));
            }
        }
        ["city-names", path] => {
            println!("{}", ctx.csv::<Visit>(path)?.map(|it| it.city).collect()?.join("|"));
        }
        ["samples", from, to, codec] => {
            let to = if codec == "zstd" { Folder::new(to).zstd() } else { Folder::new(to) };
            ctx.parquet::<Sample>(from)?.save_as_parquet(to)?;
        }
        _ => panic!("there is no step {args:?}"),
    }
    Ok(())
}
