//! The nodes, and what each holds.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bobbin_protocol::messages::{NodeInfo, NodeReport, NodeState};
use bobbin_protocol::{AppId, ContainerId, NodeName, Resources};
use fixedbitset::FixedBitSet;

use super::NodeRecord;
use super::drain::Drain;
use super::fit::Need;
use super::index::{BySize, Index};
use super::node::{Charge, Link, Node};
use super::register::Register;
use super::sizes::{counts, resources, with_counts};
use crate::limits::{LOST_NODES, NODES_SORTED};
use crate::queue::Amounts;

/// The key under which the nodes that have a countable resource are listed. No label has it.
const COUNTED: &str = "";

type Walk<'a> = Box<dyn Iterator<Item = &'a Node> + 'a>;

/// The nodes that are not lost, and the names of the latest that are.
#[derive(Default)]
pub(super) struct Nodes {
    live: Register<NodeName, Node>,
    /// Who has each number, or had it last.
    by_number: Vec<NodeName>,
    unused_numbers: BTreeSet<usize>,
    lost: VecDeque<NodeInfo>,
    index: Index,
    /// The live nodes by the key and the value of each label.
    tagged: BTreeMap<(String, String), BTreeSet<NodeName>>,
    masters_placed: u64,
}

impl Nodes {
    pub(super) fn get(&self, name: &NodeName) -> Option<&Node> {
        self.live.get(name)
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &Node> {
        self.live.values()
    }

    /// The live nodes that have these numbers.
    pub(super) fn numbered(&self, numbers: &FixedBitSet) -> impl Iterator<Item = &Node> {
        numbers.ones().filter_map(|number| self.get(&self.by_number[number]))
    }

    /// Their names.
    pub(super) fn names(&self, numbers: &FixedBitSet) -> BTreeSet<NodeName> {
        self.numbered(numbers).map(|node| node.info.name.clone()).collect()
    }

    pub(super) fn len(&self) -> usize {
        self.live.len()
    }

    pub(super) fn lost(&self) -> usize {
        self.lost.len()
    }

    pub(super) fn index(&self) -> &Index {
        &self.index
    }

    /// The nodes that masters are told of.
    pub(super) fn infos(&self) -> impl Iterator<Item = NodeInfo> {
        self.iter().filter(|node| !node.is_given_up()).map(|node| node.info.clone())
    }

    /// The nodes that have room for a container of size `need` now: those that have it spare, the
    /// least loaded first, and then those on which some of it is held.
    pub(super) fn with_room(&self, need: Resources) -> impl Iterator<Item = &Node> {
        // The count ends the walk at the last node with room, and at once if there is none.
        let mut count = self.index.with_spare(need).flat_map(|nodes| 0..nodes);
        let ranked = self.index.ranked.iter().filter(move |(_, spare)| need.fits_in(**spare));
        let mut fitting = ranked.map(|((_, _, name), _)| &self.live[name]);
        let withheld = std::iter::once(need).flat_map(|need| self.index.withheld.holding(need));
        let withheld = withheld.map(|name| &self.live[name]);
        std::iter::from_fn(move || count.next().and_then(|_| fitting.next()))
            .chain(withheld.filter(move |node| !need.fits_in(node.spare())))
    }

    /// The fewest nodes that are known to include all that suit `need`, unless that is every node.
    fn shortlist(&self, need: &Need) -> Option<&BTreeSet<NodeName>> {
        let labels = need.needs.labels.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let counted = need.needs.counted.iter().filter(|(_, count)| **count > 0);
        let counted = counted.map(|(name, _)| (COUNTED, name.as_str()));
        let tags = labels.chain(counted).chain(need.node.iter().map(|it| ("node", it.as_str())));
        tags.map(|(key, value)| self.with_tag(key, value)).min_by_key(|names| names.len())
    }

    fn with_tag(&self, key: &str, value: &str) -> &BTreeSet<NodeName> {
        static NONE: BTreeSet<NodeName> = BTreeSet::new();
        self.tagged.get(&(key.to_owned(), value.to_owned())).unwrap_or(&NONE)
    }

    /// As [`Nodes::with_room`], among those that may suit `need`.
    pub(super) fn candidates(&self, need: &Need) -> Walk<'_> {
        match self.shortlist(need) {
            Some(names) => self.with_room_among(names, need.size()),
            None => Box::new(self.with_room(need.size())),
        }
    }

    /// As [`Nodes::with_room`], in one rack.
    pub(super) fn in_rack(&self, rack: &str, size: Resources) -> Walk<'_> {
        self.with_room_among(self.with_tag("rack", rack), size)
    }

    fn with_room_among<'a>(&'a self, names: &'a BTreeSet<NodeName>, size: Resources) -> Walk<'a> {
        if names.len() > NODES_SORTED {
            return Box::new(self.with_room(size).filter(|node| names.contains(&node.info.name)));
        }
        let nodes = names.iter().map(|name| &self.live[name]);
        let mut nodes: Vec<_> = nodes.filter(|node| size.fits_in(node.free())).collect();
        nodes.sort_by_cached_key(|node| (!size.fits_in(node.spare()), node.rank()));
        Box::new(nodes.into_iter())
    }

    /// Nodes that include all which suit `need` and are large enough for it by `sizes`.
    pub(super) fn holding<'a>(&'a self, need: &Need, sizes: &'a BySize) -> Walk<'a> {
        match self.shortlist(need) {
            Some(names) => Box::new(names.iter().map(|name| &self.live[name])),
            None => Box::new(sizes.holding(need.size()).map(|name| &self.live[name])),
        }
    }

    /// The nodes that have the labels that `need` names, whatever else they lack.
    pub(super) fn labelled<'a>(&'a self, need: &'a Need) -> impl Iterator<Item = &'a Node> {
        let tags = need.needs.labels.iter().map(|(key, value)| self.with_tag(key, value));
        let nodes: Walk<'_> = match tags.min_by_key(|names| names.len()) {
            Some(names) => Box::new(names.iter().map(|name| &self.live[name])),
            None => Box::new(self.iter()),
        };
        nodes.filter(|node| {
            need.node.as_ref().is_none_or(|name| *name == node.info.name)
                && need.needs.labels.iter().all(|(key, value)| node.info.label(key) == Some(value))
        })
    }

    fn untag(&mut self, name: &NodeName) {
        for tag in self.live.get(name).map(|node| tags(&node.info)).unwrap_or_default() {
            let names = self.tagged.entry(tag.clone()).or_default();
            names.remove(name);
            if names.is_empty() {
                self.tagged.remove(&tag);
            }
        }
    }

    /// Adds a node, or renews what is known of one while keeping what it holds.
    pub(super) fn admit(&mut self, record: NodeRecord, link: Link) {
        let NodeRecord { info, instance, drain_deadline } = record;
        let name = info.name.clone();
        self.untag(&name);
        for tag in tags(&info) {
            self.tagged.entry(tag).or_default().insert(name.clone());
        }
        let offers = with_counts(info.capacity, &info.counted);
        let connection = if let Link::Open(it) = link { Some(it.connection) } else { None };
        if self.live.contains_key(&name) {
            return self.update(&name, |it| {
                (it.info, it.offers, it.link, it.connection) = (info, offers, link, connection);
            });
        }
        self.lost.retain(|lost| lost.name != name);
        let number = self.unused_numbers.pop_first().unwrap_or(self.by_number.len());
        self.by_number.resize(self.by_number.len().max(number + 1), name.clone());
        self.by_number[number] = name.clone();
        let node = Node {
            info,
            number,
            instance,
            patience: 0,
            link,
            connection,
            drain: drain_deadline.map(|deadline| Drain { deadline, overdue: false }),
            trouble: None,
            containers: Default::default(),
            offers,
            used: Amounts::default(),
            masters: Resources::default(),
            held: Resources::default(),
            apps: Vec::new(),
            last_master: 0,
        };
        self.index.add(&node);
        self.live.insert(name, node);
    }

    /// The next node to join may get its number, so by then no application may have that.
    pub(super) fn lose(&mut self, name: &NodeName) -> Option<Node> {
        self.untag(name);
        let node = self.live.remove(name)?;
        self.index.subtract(&node);
        self.unused_numbers.insert(node.number);
        self.lost.push_back(node.info.clone());
        if self.lost.len() > LOST_NODES {
            self.lost.pop_front();
        }
        Some(node)
    }

    pub(super) fn set_link(&mut self, name: &NodeName, link: Link) {
        self.update(name, |node| node.link = link);
    }

    pub(super) fn set_drain(&mut self, name: &NodeName, drain: Option<Drain>) {
        self.update(name, |node| node.drain = drain);
    }

    pub(super) fn set_trouble(&mut self, name: &NodeName, trouble: Option<String>) {
        self.update(name, |node| node.trouble = trouble);
    }

    pub(super) fn set_held(&mut self, name: &NodeName, held: Resources) {
        self.update_load(name, |node| node.held = held);
    }

    pub(super) fn set_patience(&mut self, name: &NodeName, until: u64) {
        self.live.get_mut(name).into_iter().for_each(|node| node.patience = until);
    }

    /// Notes that an application may have files on a node: there, and among its own `nodes`.
    pub(super) fn add_app(&mut self, name: &NodeName, app: AppId, nodes: &mut FixedBitSet) {
        if let Some(node) = self.live.get_mut(name).filter(|it| !nodes.contains(it.number)) {
            nodes.grow_and_insert(node.number);
            node.apps.push(app);
        }
    }

    pub(super) fn remove_app(&mut self, name: &NodeName, app: AppId) {
        self.live.get_mut(name).into_iter().for_each(|node| node.apps.retain(|&it| it != app));
    }

    /// Takes room for a container, and says so, unless it already has it.
    pub(super) fn charge(&mut self, name: &NodeName, id: ContainerId, charge: Charge) -> bool {
        if self.get(name).is_none_or(|node| node.containers.contains_key(&id)) {
            return false;
        }
        self.masters_placed += u64::from(id.is_master());
        let turn = self.masters_placed;
        self.update_for(id, name, |node| {
            node.used += &charge.size;
            if id.is_master() {
                node.masters += resources(&charge.size);
                node.last_master = turn;
            }
            node.containers.insert(id, charge);
        });
        true
    }

    /// Frees a container's room, if it has any.
    pub(super) fn discharge(&mut self, name: &NodeName, id: ContainerId) -> Option<Charge> {
        let charge = self.live.get_mut(name)?.containers.remove(&id)?;
        self.update_for(id, name, |node| {
            node.used -= &charge.size;
            if id.is_master() {
                node.masters = node.masters.saturating_sub(resources(&charge.size));
            }
        });
        Some(charge)
    }

    /// Makes a change for a container's sake. A worker changes nothing but its node's load.
    fn update_for(&mut self, id: ContainerId, name: &NodeName, change: impl FnOnce(&mut Node)) {
        if id.is_master() { self.update(name, change) } else { self.update_load(name, change) }
    }

    fn update_load(&mut self, name: &NodeName, change: impl FnOnce(&mut Node)) {
        if let Some(node) = self.live.get_mut(name) {
            self.index.subtract_load(node);
            change(node);
            self.index.add_load(node);
        }
    }

    fn update(&mut self, name: &NodeName, change: impl FnOnce(&mut Node)) {
        if let Some(node) = self.live.get_mut(name) {
            self.index.subtract(node);
            change(node);
            self.index.add(node);
        }
    }

    pub(super) fn reports(&self) -> Vec<NodeReport> {
        let live = self.iter().map(|node| NodeReport {
            info: node.info.clone(),
            state: node.state(),
            used: resources(&node.used),
            counted: counts(&node.used),
            containers: node.containers.len() as u32,
        });
        let lost = self.lost.iter().map(|info| NodeReport {
            info: info.clone(),
            state: NodeState::Lost,
            used: Resources::default(),
            counted: BTreeMap::new(),
            containers: 0,
        });
        let mut reports: Vec<_> = live.chain(lost).collect();
        reports.sort_by(|a, b| a.info.name.cmp(&b.info.name));
        reports
    }
}

fn tags(info: &NodeInfo) -> Vec<(String, String)> {
    let keys = info.labels.keys().map(String::as_str).chain(["node", "rack", "arch"]);
    let labels = keys.filter_map(|key| Some((key, info.label(key)?)));
    let counted = info.counted.keys().map(|name| (COUNTED, name.as_str()));
    labels.chain(counted).map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}
