//! A master on a cluster: it keeps its fleet in step with the RM and with the DAG scheduler.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use bobbin_protocol::master::{self, Event, Events, Request};
use bobbin_protocol::messages::{Command, Exit, Needs, NodeInfo};
use bobbin_protocol::{ContainerContext, Listener, NodeName, Resources};
use tokio::sync::oneshot;

use super::fleet::{Fleet, Order, Sizing, describe};
use super::hub::{Hub, State, warn};
use super::{Ready, registry};
use crate::Error;
use crate::dag::Fault;
use crate::ids::ExecutorId;
use crate::limits::PROGRESS_INTERVAL;
use crate::settings::Settings;
use crate::sync::lock;

/// Tells an executor where its master listens.
pub(crate) const MASTER_VARIABLE: &str = "BOBBIN_DRIVER";

/// What the RM's events and the executors' streams share.
pub(super) struct Master {
    pub(super) hub: Arc<Hub>,
    pub(super) own: ContainerContext,
    pub(super) rm: master::Master,
    fleet: Mutex<Fleet>,
    speculates: bool,
    /// What an executor runs, the least that it takes, and what else it needs.
    executor: (Command, Resources, Needs),
}

/// Runs the master until `stopping`.
pub(super) async fn run(
    hub: &Arc<Hub>,
    own: ContainerContext,
    settings: Settings,
    ready: Ready,
    stopping: oneshot::Receiver<()>,
) {
    crate::link::start_hashing();
    let (rm, events, listener) = match join(&own).await {
        Ok(joined) => joined,
        Err(cause) => {
            let error = format!("the driver cannot join its cluster: {cause}");
            return drop(ready.send(Err(Error::new(error))));
        }
    };
    rm.journal(hub.journal());
    let mut command = rm.command().clone();
    command.env.insert(MASTER_VARIABLE.to_owned(), listener.address().to_string());
    let _ = ready.send(Ok(command.files.iter().map(|file| file.name.clone()).collect()));
    let needs = rm.workers().first().map(|shape| shape.needs.clone()).unwrap_or_default();
    let executor = (command, settings.least_executor(), needs.clone());
    let speculates = settings.speculate.unwrap_or(true);
    let fleet = Mutex::new(Fleet::new(Sizing { settings, needs, master: own.resources.memory }));
    let master = Arc::new(Master { hub: hub.clone(), own, rm, fleet, speculates, executor });
    tokio::select! {
        biased;
        _ = stopping => {}
        () = master.attend(events) => {}
        () = registry::serve(&master, &listener) => {}
    }
    master.report();
    master.rm.finish().await;
    listener.close().await;
}

async fn join(
    own: &ContainerContext,
) -> Result<(master::Master, Events, Listener), Box<dyn std::error::Error + Send + Sync>> {
    let (rm, events) = master::Master::join(own).await?;
    let listener = Listener::bind(SocketAddr::new(rm.ip(), 0), &own.profile)?;
    Ok((rm, events, listener))
}

impl Master {
    /// Acts on the RM's news, on a backlog, and on the time. It never returns.
    async fn attend(&self, mut events: Events) {
        let mut ticks = tokio::time::interval(PROGRESS_INTERVAL);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                event = events.next() => self.receive(event.unwrap_or_else(|why| quit(&why))),
                () = self.hub.misstaffed() => self.steer(|_, _| ()),
                _ = ticks.tick() => {
                    self.steer(|fleet, state| self.review(fleet, state));
                    self.report();
                }
            }
        }
    }

    fn report(&self) {
        self.rm.report(self.hub.progress());
        self.rm.journal(self.hub.journal());
    }

    fn receive(&self, event: Event) {
        match event {
            Event::Nodes(nodes) => self.set_nodes(nodes),
            Event::Granted { container, node, resources, .. } => {
                self.steer(|fleet, _| fleet.granted(container, node, resources.cores));
            }
            Event::Ended { container, exit, .. } => self.ended(container, &exit),
            Event::Refused { containers, reason, .. } => {
                self.steer(|fleet, _| fleet.refused(&containers, reason));
            }
            Event::Considered { .. } => self.steer(|fleet, _| fleet.considered()),
            Event::Preempting { containers, .. } => {
                self.steer(|_, state| state.dag.drain(&containers));
            }
            _ => {}
        }
    }

    fn set_nodes(&self, nodes: Vec<NodeInfo>) {
        self.steer(|fleet, state| {
            let known =
                nodes.iter().map(|node| (node.name.as_str(), &node.rack[..], Some(node.address)));
            state.dag.set_nodes(&known.collect::<Vec<_>>());
            self.dismiss(fleet.set_nodes(nodes).as_slice(), fleet, state);
        });
    }

    fn ended(&self, container: u32, exit: &Exit) {
        let blameless = matches!(exit, Exit::Stopped(_) | Exit::NodeLost);
        let fault = if blameless { Fault::Cluster } else { Fault::Tasks };
        let unstarted = self.steer(|fleet, state| {
            state.lose(ExecutorId(container), &describe(exit), fault);
            // With no other executor, the job's own error will say it.
            let survives = state.dag.closed().is_none() && state.dag.slots() > 0;
            fleet.ended(container, exit).filter(|_| survives)
        });
        if let Some(reason) = unstarted {
            warn(reason.lines().next().unwrap_or_default());
        }
    }

    /// Deals with stragglers, gives back what has no work, and says what is dear to lose.
    fn review(&self, fleet: &mut Fleet, state: &mut State) {
        state.dag.review(self.hub.now(), self.speculates);
        let mut needed = state.dag.caching();
        self.rm.set_precious(needed.iter().copied());
        needed.append(&mut state.dag.take_active());
        let spare = fleet.shrink(&needed, self.hub.now());
        self.dismiss(&spare, fleet, state);
    }

    fn dismiss(&self, containers: &[u32], fleet: &mut Fleet, state: &mut State) {
        for &container in containers {
            fleet.forget(container);
            state.links.remove(&ExecutorId(container));
            state.dag.dismiss(ExecutorId(container));
            self.rm.release([container]);
        }
    }

    /// Makes a change, and then asks for what the fleet lacks.
    pub(super) fn steer<T>(&self, change: impl FnOnce(&mut Fleet, &mut State) -> T) -> T {
        let (fleet, now) = (&mut *lock(&self.fleet), self.hub.now());
        self.hub.change(|state| {
            let value = change(fleet, state);
            let unwanted = state.dag.take_unwanted();
            self.dismiss(&unwanted.executors, fleet, state);
            self.dismiss(&fleet.exclude(&unwanted.nodes, now), fleet, state);
            if !unwanted.shunned.is_empty() && !fleet.shun(&unwanted.shunned, now) {
                state.dag.lift_holds();
            }
            let demand = state.staffing.take_demand(state.dag.demand());
            if state.dag.closed().is_none() {
                let preferred = || state.dag.preferred_nodes();
                fleet.grow(demand, now, preferred, |orders, avoid| self.request(orders, &avoid));
            }
            state.staffing.set(fleet.covered(), fleet.is_settled());
            if let Some(reason) = fleet.despair(now) {
                state.dag.close(Error::new(reason));
            }
            value
        })
    }

    fn request(&self, orders: &[Order], avoid: &[NodeName]) -> Vec<u32> {
        let (command, least, needs) = &self.executor;
        self.rm.request(orders.iter().map(|order| {
            Request::new(command.clone(), *least)
                .count(order.count)
                .up_to(order.most)
                .needs(needs.clone())
                .near(order.near.clone())
                .avoid(avoid.iter().cloned())
        }))
    }
}

/// Ends the process at once: a driver whose attempt is over must not go on to save or print.
fn quit(reason: &master::Stopped) -> ! {
    warn(&format!("the resource manager has stopped this driver: {reason}"));
    std::process::exit(1)
}
