//! The indexes that find room without looking at every node.

use std::collections::{BTreeMap, BTreeSet};

use bobbin_protocol::{Cores, Memory, NodeName, Resources};

use super::node::{Link, Node};
use crate::queue::Amounts;

/// A size, as a key.
pub(super) type Shape = (Cores, Memory);

pub(super) fn shape(size: Resources) -> Shape {
    (size.cores, size.memory)
}

/// The order in which nodes are given work: by load, then by how long ago they got a master.
pub(super) type Rank = (u64, u64, NodeName);

/// Nodes grouped by some size of theirs. A cluster has far fewer sizes than nodes.
#[derive(Debug, Default, PartialEq)]
pub(super) struct BySize(BTreeMap<Shape, BTreeSet<NodeName>>);

impl BySize {
    /// The nodes whose size is at least `need`.
    pub(super) fn holding(&self, need: Resources) -> impl Iterator<Item = &NodeName> {
        let enough = self.0.range(shape(need)..).filter(move |(size, _)| size.1 >= need.memory);
        enough.flat_map(|(_, names)| names)
    }

    /// Each size, and how many nodes have it.
    pub(super) fn sizes(&self) -> impl Iterator<Item = (Resources, usize)> {
        self.0.iter().map(|(&(cores, memory), names)| (Resources::new(cores, memory), names.len()))
    }

    fn insert(&mut self, size: Resources, name: &NodeName) {
        self.0.entry(shape(size)).or_default().insert(name.clone());
    }

    fn remove(&mut self, size: Resources, name: &NodeName) {
        let names = self.0.entry(shape(size)).or_default();
        names.remove(name);
        if names.is_empty() {
            self.0.remove(&shape(size));
        }
    }
}

/// All that is derived from the nodes.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Index {
    pub(super) by_capacity: BySize,
    pub(super) by_room_beside_masters: BySize,
    /// Only the nodes that can be given work are in this and in `ranked`.
    pub(super) by_free: BySize,
    pub(super) ranked: BTreeSet<Rank>,
    pub(super) capacity: Amounts,
    pub(super) used: Amounts,
    pub(super) free_to_all: Resources,
    /// The nodes that are kept for some queues, or for the users of some resource.
    pub(super) kept: BTreeSet<NodeName>,
    pub(super) expected: usize,
}

impl Index {
    pub(super) fn add(&mut self, node: &Node) {
        let name = &node.info.name;
        self.by_capacity.insert(node.info.capacity, name);
        self.by_room_beside_masters.insert(node.beside_masters(), name);
        self.capacity += &node.offers;
        self.used += &node.used;
        self.free_to_all += node.free_to_all();
        self.kept.extend(node.is_kept().then(|| name.clone()));
        self.expected += usize::from(node.link == Link::Expected);
        if node.takes_work() {
            self.by_free.insert(node.free(), name);
            self.ranked.insert(node.rank());
        }
    }

    pub(super) fn subtract(&mut self, node: &Node) {
        let name = &node.info.name;
        self.by_capacity.remove(node.info.capacity, name);
        self.by_room_beside_masters.remove(node.beside_masters(), name);
        self.by_free.remove(node.free(), name);
        self.ranked.remove(&node.rank());
        self.capacity -= &node.offers;
        self.used -= &node.used;
        self.free_to_all = self.free_to_all.saturating_sub(node.free_to_all());
        self.kept.remove(name);
        self.expected -= usize::from(node.link == Link::Expected);
    }
}
