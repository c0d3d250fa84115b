//! A check of all of the core's books against each other, for tests and simulations.

use std::collections::{BTreeMap, BTreeSet};

use bobbin_protocol::messages::ContainerReport;

use super::app::{App, Phase};
use super::index::Index;
use super::node::Node;
use super::queues::{Party, Tally};
use super::sizes::resources;
use super::timers::Timer;
use super::{Cluster, Stream};
use crate::queue::Amounts;

impl Cluster {
    /// Recomputes every total and index. Call it between steps.
    ///
    /// # Panics
    ///
    /// If anything disagrees.
    pub fn audit(&self) {
        let mut index = Index::default();
        let mut streams = BTreeMap::new();
        for node in self.nodes.iter() {
            self.audit_node(node);
            index.add(node);
            streams.extend(node.session().map(|it| (it, Stream::Node(node.info.name.clone()))));
        }
        assert_eq!(&index, self.nodes.index());
        assert_eq!(self.recovering, index.expected > 0);

        let (mut waiting, mut crews) = (BTreeSet::new(), BTreeMap::new());
        for (&id, app) in self.apps.iter() {
            self.audit_app(app);
            waiting.extend(app.is_waiting().then_some(id));
            if app.phase == Phase::Running {
                *crews.entry(app.crew.clone()).or_default() += 1;
            }
            streams.extend(app.session.map(|it| (it, Stream::Master(id))));
            streams.extend(app.watchers.iter().map(|&it| (it, Stream::Watch(id))));
            streams.extend(app.log_readers.keys().map(|&it| (it, Stream::Log(id))));
        }
        assert_eq!((&waiting, &crews), (&self.waiting, &self.crews));
        assert_eq!(BTreeMap::from_iter(&streams), BTreeMap::from_iter(&self.streams));
        self.audit_files();
        self.audit_queues();
        self.audit_claims();

        assert!(self.ended.len() <= self.config.retained_applications.max(1));
        assert_eq!(self.ended.len(), self.ended_order.len());
        assert!(self.ended.values().all(|app| app.report.state.is_final()));
        assert!(self.tokens.values().all(|&id| self.owner(id).is_ok()));
        assert!(self.unique_keys.values().all(|id| self.apps.contains_key(id)));
        assert!(self.deadlines.keys().all(|id| !self.apps[id].is_ending()));
        for timer in self.timers.keys() {
            match timer {
                Timer::Silence(name) => assert!(self.nodes.get(name).is_some()),
                Timer::Feasibility(id)
                | Timer::Abandoned(id)
                | Timer::Claim(id)
                | Timer::Elsewhere(id) => {
                    assert!(!self.apps[id].is_ending())
                }
                Timer::Review => {}
                Timer::Removal(id) => assert!(self.apps[id].is_ending()),
            }
        }
    }

    /// Nodes and applications agree on who may have files where.
    fn audit_files(&self) {
        let mut numbers = BTreeMap::<_, Vec<_>>::new();
        for node in self.nodes.iter() {
            node.apps.iter().for_each(|id| numbers.entry(id).or_default().push(node.number));
        }
        for (id, app) in self.apps.iter() {
            let mut numbers = numbers.remove(id).unwrap_or_default();
            numbers.sort_unstable();
            assert!(app.nodes.ones().eq(numbers), "{id}");
            assert!(
                self.nodes.numbered(&app.nodes).map(|it| it.number).eq(app.nodes.ones()),
                "{id}"
            );
        }
        assert!(numbers.is_empty(), "{numbers:?}");
    }

    fn audit_queues(&self) {
        let mut tallies = BTreeMap::<Party, Tally>::new();
        for (id, charge) in self.nodes.iter().flat_map(|node| node.containers.iter()) {
            for party in charge.account.iter().flat_map(|account| self.queues.parties(account)) {
                let tally = tallies.entry(party).or_default();
                tally.usage += &charge.size;
                if id.is_master() {
                    tally.masters += &charge.size;
                }
            }
        }
        for app in self.apps.values().filter(|app| !app.is_ending()) {
            for party in self.queues.parties(&app.account) {
                let tally = tallies.entry(party).or_default();
                tally.apps += 1;
                tally.running += usize::from(app.admitted);
            }
        }
        for (id, queue) in self.queues.iter() {
            let users = queue.users.iter().map(|(it, tally)| (Party::User(id, it.clone()), tally));
            for (party, tally) in users.chain([(Party::Queue(id), &queue.tally)]) {
                assert_eq!(&tallies.remove(&party).unwrap_or_default(), tally, "{party:?}");
            }
        }
        assert!(tallies.keys().all(|party| matches!(party, Party::App(_))), "{tallies:?}");
    }

    fn audit_claims(&self) {
        for (id, claim) in self.claims.iter() {
            assert!(self.timers.is_set(&Timer::Claim(id)), "{id}");
            for name in claim.seats.keys() {
                assert!(self.nodes.get(name).is_some(), "{id} has a seat on lost {name}");
                assert!(self.claims.on(name).any(|(it, _)| it == id), "{id}");
            }
        }
        for (id, name) in &self.leaving {
            assert!(self.nodes.get(name).is_some_and(|it| it.containers.contains_key(id)), "{id}");
        }
    }

    fn audit_node(&self, node: &Node) {
        let name = &node.info.name;
        let masters = node.containers.iter().filter(|(id, _)| id.is_master());
        let used = node.containers.values().fold(Amounts::default(), |sum, it| sum.plus(&it.size));
        assert_eq!(node.used, used, "{name}");
        assert_eq!(node.masters, masters.map(|(_, it)| resources(&it.size)).sum(), "{name}");
        assert_eq!(node.held, self.claims.held_on(name), "{name}");
        assert!(self.timers.is_set(&Timer::Silence(name.clone())), "{name}");
    }

    fn audit_app(&self, app: &App) {
        let id = app.attempt.app;
        let node = |name| self.nodes.get(name).expect("an application refers only to live nodes");
        let mut usage = Amounts::default();
        for live in app.containers.values().filter(|it| it.exit().is_none()) {
            let ContainerReport { id, node: name, .. } = &live.report;
            assert_eq!(node(name).containers[id].size, live.size, "{id}");
            assert!(app.nodes.contains(node(name).number), "{id}");
            let leaves = app.is_ending() || live.stopping.is_some() || live.doom.is_some();
            assert_eq!(self.leaving.contains_key(id), leaves, "{id}");
            let claimed = self.claims.iter().any(|(_, claim)| claim.victims.contains(id));
            assert!(claimed || live.doom.is_none() || !live.is_staying(), "{id} is warned in vain");
            usage += &live.size;
        }
        assert_eq!(usage, app.usage, "{id}");
        assert_eq!(
            app.workers().filter(|it| it.exit().is_none()).count(),
            app.live_workers,
            "{id}"
        );
        if let Some(sole) = app.asks.sole_pattern() {
            assert!(app.asks.iter().all(|it| it.gang.is_none() && *it.asks[0] == *sole), "{id}");
        }
        assert_eq!(app.asks.len(), app.asks.iter().flat_map(|it| it.numbers()).count());
        // Whom a reservation binds shifts with every grant, and that alone starts no new pass.
        let is_settled = self.claims.iter().all(|(_, claim)| claim.is_promise());
        if is_settled && !self.may_have_overlooked() && app.waiting_master().is_none() {
            self.step.held_looks.set(usize::MAX);
            assert!(self.next_grants(app, &mut 0).is_none(), "{id} waits beside free room");
            self.step.held_looks.set(0);
        }
        let doomed = app.containers.iter().filter(|(_, it)| it.doom.is_some());
        assert!(doomed.map(|(number, _)| number).eq(&app.warned), "{id}");
        assert_eq!(app.is_ending(), self.timers.is_set(&Timer::Removal(id)), "{id}");
        assert_eq!(self.tokens.get(&(app.user.clone(), app.submission.token)), Some(&id));
    }
}
