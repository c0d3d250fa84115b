//! Simulated nodes and masters for a real RM, each with its own socket and QUIC connection.
//!
//! `fleet RM-FOLDER NODES` prints a line of JSON when all have joined, one after a quiet time of
//! heartbeats alone, and one after a time of steady requests. It panics if a node is lost.

#[path = "../tests/rm/samples.rs"]
#[expect(dead_code, reason = "the tests need more of them")]
mod samples;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use bobbin_protocol::master::{Event, Events, Master, Request};
use bobbin_protocol::messages::{
    ContainerState, HeldContainer, NodeState, NodeToRm, RmRequest, RmToNode,
};
use bobbin_protocol::{ContainerContext, Dialer, Profile, Receiver, Resources, RmClient, Sender};
use serde_json::json;
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use crate::samples::{client_job, code, command, registration, size};

const NODE: Resources = size(16_000, 65_536);
const CONTAINER: Resources = size(1000, 2048);
const CONTAINER_LIFE: Duration = Duration::from_secs(2);
/// How many nodes dial at once.
const JOINING: usize = 50;
const MASTERS: u32 = 100;
/// The time between one master's requests, each for one container.
const REQUEST_EVERY: Duration = Duration::from_millis(100);
/// Each of these is longer than the RM's default node timeout.
const QUIET: Duration = Duration::from_secs(12);
const BUSY: Duration = Duration::from_secs(20);

async fn join(profile: Profile, number: usize) {
    let rm = RmClient::connect(&Dialer::new(&profile).unwrap(), &profile).await.unwrap();
    rm.renew().await.unwrap();
    let registration = Box::new(registration(&format!("node-{number:05}"), NODE));
    let (sender, mut receiver) =
        rm.connection().open(&RmRequest::NodeSession(registration)).await.unwrap();
    receiver.reply::<()>().await.unwrap();
    let (outbox, messages) = mpsc::unbounded_channel();
    tokio::spawn(speak(sender, messages));
    tokio::spawn(obey(receiver, outbox));
}

async fn speak(mut sender: Sender, mut messages: mpsc::UnboundedReceiver<NodeToRm>) {
    while let Some(message) = messages.recv().await {
        sender.send(&message).await.expect("a node's session broke");
    }
}

/// A node never registers again, so the RM lists one whose session broke as away or lost.
async fn obey(mut receiver: Receiver, outbox: UnboundedSender<NodeToRm>) {
    while let Ok(Some(order)) = receiver.recv().await {
        let outbox = outbox.clone();
        match order {
            RmToNode::HeartbeatEvery(every) => drop(tokio::spawn(async move {
                while outbox.send(NodeToRm::Heartbeat).is_ok() {
                    sleep(every).await;
                }
            })),
            RmToNode::Launch(launch) => drop(tokio::spawn(async move {
                let (id, resources) = (launch.id, launch.resources);
                let report = |state| {
                    let held = HeldContainer { id, resources, counted: Default::default(), state };
                    let _ = outbox.send(NodeToRm::Changed(held));
                };
                report(ContainerState::Running { pid: 1 });
                sleep(CONTAINER_LIFE).await;
                report(ContainerState::Ended(code(0)));
            })),
            _ => {}
        }
    }
}

async fn submit(rm: &RmClient, admin: &Profile) -> (Master, Events) {
    let (id, credential) = rm.submit(client_job()).await.unwrap().client_master.unwrap();
    let profile = admin.with_credential(credential);
    Master::join(&ContainerContext::new(id, Resources::default(), profile, None)).await.unwrap()
}

/// Asks on a fixed schedule from `next` on, however slow the answers, until each of its containers
/// has ended. Gives the time from each request to its grant.
async fn drive((master, mut events): (Master, Events), mut next: Instant) -> Vec<Duration> {
    let count = BUSY.div_duration_f64(REQUEST_EVERY).round() as usize;
    let (mut asked, mut waits, mut ended) = (HashMap::new(), Vec::new(), 0);
    while ended < count {
        tokio::select! {
            () = sleep_until(next), if asked.len() < count => {
                let now = Instant::now();
                asked.insert(master.request([Request::new(command(), CONTAINER)])[0], now);
                next += REQUEST_EVERY;
            }
            event = events.next() => match event.unwrap() {
                Event::Granted { container, .. } => waits.push(asked[&container].elapsed()),
                Event::Ended { exit, .. } => {
                    assert_eq!(exit, code(0));
                    ended += 1;
                }
                Event::Refused { reason, .. } => panic!("{reason}"),
                _ => {}
            },
        }
    }
    assert_eq!(waits.len(), count);
    waits
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut args = std::env::args().skip(1).filter(|word| word != "--bench");
    let (Some(folder), Some(nodes)) = (args.next().map(PathBuf::from), args.next()) else {
        return eprintln!("this needs a resource manager: run `ops/bench/daemons fleet`");
    };
    let nodes: usize = nodes.parse().unwrap();
    let [node, admin] =
        ["node.profile", "admin.profile"].map(|name| Profile::load(&folder.join(name)).unwrap());

    let (began, mut joining) = (Instant::now(), JoinSet::new());
    for number in 0..nodes {
        if joining.len() == JOINING {
            joining.join_next().await.unwrap().unwrap();
        }
        joining.spawn(join(node.clone(), number));
    }
    joining.join_all().await;
    println!("{}", json!({ "seconds": began.elapsed().as_secs_f64() }));
    sleep(QUIET).await;
    println!("{}", json!({}));

    let rm = RmClient::connect(&Dialer::new(&admin).unwrap(), &admin).await.unwrap();
    let mut masters = Vec::new();
    for _ in 0..MASTERS {
        masters.push(submit(&rm, &admin).await);
    }
    let began = Instant::now();
    let start = |(turn, master)| drive(master, began + REQUEST_EVERY * turn / MASTERS);
    let mut waits = JoinSet::from_iter((0..).zip(masters).map(start)).join_all().await.concat();
    waits.sort();

    let reports = rm.nodes().await.unwrap();
    let running = reports.iter().filter(|report| report.state == NodeState::Running).count();
    assert_eq!(running, nodes, "nodes were lost");
    let percentile = |part: usize| waits[(waits.len() - 1) * part / 100].as_secs_f64() * 1000.0;
    let figures = json!({
        "running": running,
        "grants": waits.len(),
        "rate": waits.len() as f64 / BUSY.as_secs_f64(),
        "median_ms": percentile(50),
        "p99_ms": percentile(99),
        "most_ms": percentile(100),
    });
    println!("{figures}");
}
