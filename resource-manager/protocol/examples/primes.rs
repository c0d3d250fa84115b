//! A custom master. It counts the primes below a limit, in pieces that containers work on.
//!
//! ```sh
//! cargo build --release -p bobbin-protocol --example primes
//! app-master custom --cores 0.5 --memory 32m target/release/examples/primes 1000000 4
//! ```
//!
//! The master and its workers are one executable. A worker leaves its count in the application's
//! folder on its node, and the master reads it from there.

use std::collections::BTreeMap;
use std::error::Error;

use bobbin_protocol::master::{Event, Master, Request};
use bobbin_protocol::messages::{Exit, FileRanges, Progress};
use bobbin_protocol::{ContainerContext, Dialer, NodeClient, NodeName};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let own = ContainerContext::from_env()?.ok_or("submit this with `app-master custom`")?;
    let numbers: Option<Vec<u64>> = std::env::args().skip(1).map(|arg| arg.parse().ok()).collect();
    match numbers.as_deref() {
        Some(&[limit, pieces @ (1..)]) if own.id.is_master() => lead(&own, limit, pieces).await,
        Some(&[from, to]) if !own.id.is_master() => work(&own, from, to),
        _ => Err("usage: primes LIMIT PIECES".into()),
    }
}

fn work(own: &ContainerContext, from: u64, to: u64) -> Result<()> {
    let is_prime = |&n: &u64| n > 1 && (2..=n.isqrt()).all(|divisor| n % divisor != 0);
    let count = (from..to).filter(is_prime).count() as u64;
    let folder = &own.node.as_ref().ok_or("a worker runs on a node")?.app_dir;
    Ok(std::fs::write(folder.join(own.id.number.to_string()), count.to_le_bytes())?)
}

async fn lead(own: &ContainerContext, limit: u64, pieces: u64) -> Result<()> {
    let (master, mut events) = Master::join(own).await?;
    let dialer = Dialer::new(&own.profile)?;
    let (shape, step) = (&master.workers()[0], limit.div_ceil(pieces));
    // Asks for a piece's container, and gives its number.
    let ask = |piece: u64| {
        let mut command = master.command().clone();
        command.args = [piece, piece + 1].map(|at| (at * step).min(limit).to_string()).into();
        master.request([Request::new(command, shape.least).needs(shape.needs.clone())])[0]
    };
    let mut open: BTreeMap<u32, u64> = (0..pieces).map(|piece| (ask(piece), piece)).collect();
    let (mut places, mut primes) = (BTreeMap::new(), 0);

    while !open.is_empty() {
        match events.next().await? {
            Event::Granted { container, node, .. } => drop(places.insert(container, node)),
            Event::Ended { container, exit, .. } => {
                let piece = open.remove(&container).ok_or("a container ends once")?;
                match exit {
                    Exit::Code { code: 0, .. } => {
                        primes +=
                            fetch(&master, &dialer, own, &places[&container], container).await?;
                    }
                    // It was preempted, or lost its node.
                    Exit::Stopped(_) | Exit::NodeLost => drop(open.insert(ask(piece), piece)),
                    _ => return Err(format!("piece {piece} {exit}").into()),
                }
                let counters = [("pieces".to_owned(), pieces - open.len() as u64)].into();
                master.report(Progress { counters, ..Progress::default() });
            }
            Event::Refused { reason, .. } => return Err(reason.into()),
            _ => {}
        }
    }
    println!("{primes} primes below {limit}");
    master.finish().await;
    Ok(())
}

/// Reads what `container` left on `node`.
async fn fetch(
    master: &Master,
    dialer: &Dialer,
    own: &ContainerContext,
    node: &NodeName,
    container: u32,
) -> Result<u64> {
    let node = master.nodes().into_iter().find(|it| it.name == *node).ok_or("a node was lost")?;
    let file = FileRanges { path: container.to_string(), ranges: vec![(0, 8)] };
    let client = NodeClient::connect(dialer, node.address).await?;
    let bytes = client.read_ranges(own.id.app(), vec![file]).await?.next().await?;
    Ok(u64::from_le_bytes(bytes.unwrap_or_default().as_slice().try_into()?))
}
