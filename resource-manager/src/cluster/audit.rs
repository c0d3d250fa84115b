//! A check of all of the core's books against each other, for tests and simulations.

use std::collections::{BTreeMap, BTreeSet};

use bobbin_protocol::Resources;

use super::app::{App, Phase};
use super::nodes::{Index, Node, shape};
use super::timers::Timer;
use super::{Cluster, Stream};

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

        let (mut waiting, mut workers) = (BTreeSet::new(), BTreeMap::new());
        for (&id, app) in &self.apps {
            self.audit_app(app);
            waiting.extend(app.is_waiting().then_some(id));
            if let (Phase::Running, Some(worker)) = (&app.phase, app.submission.workers.first().map(|it| it.least)) {
                *workers.entry(shape(worker)).or_default() += 1;
            }
            streams.extend(app.session.map(|it| (it, Stream::Master(id))));
            streams.extend(app.watchers.iter().map(|&it| (it, Stream::Watch(id))));
            streams.extend(app.log_readers.keys().map(|&it| (it, Stream::Log(id))));
        }
        assert_eq!((&waiting, &workers, &streams), (&self.waiting, &self.workers, &self.streams));

        assert!(self.ended.len() <= self.retained.max(1));
        assert_eq!(self.ended.len(), self.ended_order.len());
        assert!(self.ended.values().all(|app| app.report.state.is_final()));
        assert!(self.tokens.values().all(|&id| self.owner(id).is_ok()));
        assert!(self.unique_keys.values().all(|id| self.apps.contains_key(id)));
        assert!(self.deadlines.keys().all(|id| !self.apps[id].is_ending()));
        for timer in self.timers.keys() {
            match timer {
                Timer::Silence(name) => assert!(self.nodes.get(name).is_some()),
                Timer::Feasibility(id) | Timer::Abandoned(id) => {
                    assert!(!self.apps[id].is_ending())
                }
                Timer::Removal(id) => assert!(self.apps[id].is_ending()),
            }
        }
    }

    fn audit_node(&self, node: &Node) {
        let name = &node.info.name;
        let masters = node.containers.iter().filter(|(id, _)| id.is_master());
        assert_eq!(node.used, node.containers.values().copied().sum(), "{name}");
        assert_eq!(node.masters, masters.map(|(_, &size)| size).sum(), "{name}");
        assert!(node.apps.iter().all(|id| self.apps[id].nodes.contains(name)), "{name}");
        assert!(self.timers.is_set(&Timer::Silence(name.clone())), "{name}");
    }

    fn audit_app(&self, app: &App) {
        let id = app.attempt.app;
        let node = |name| self.nodes.get(name).expect("an application refers only to live nodes");
        let mut allocated = Resources::default();
        for live in app.containers.values().filter(|it| it.exit().is_none()).map(|it| &it.report) {
            assert_eq!(node(&live.node).containers.get(&live.id), Some(&live.resources), "{id}");
            assert!(app.nodes.contains(&live.node), "{id}");
            allocated += live.resources;
        }
        assert_eq!(allocated, app.allocated, "{id}");
        assert!(app.nodes.iter().all(|name| node(name).apps.contains(&id)), "{id}");
        assert_eq!(
            app.asks.len(),
            app.asks.from(0).map(|(_, ask)| ask.numbers.len()).sum::<usize>()
        );
        for (_, ask) in app.asks.from(0) {
            let allowed = |node: &&Node| ask.node.as_ref().is_none_or(|it| *it == node.info.name);
            let room = self.nodes.with_room(ask.least).find(allowed).map(|node| &node.info.name);
            assert_eq!(room, None, "{id} waits beside free room");
        }
        assert_eq!(app.is_ending(), self.timers.is_set(&Timer::Removal(id)), "{id}");
        assert_eq!(self.tokens.get(&(app.user.clone(), app.submission.token)), Some(&id));
    }
}
