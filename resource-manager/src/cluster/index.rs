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
    /// How many nodes have each size spare. Only those with spare room are in this and in `ranked`.
    by_spare: BTreeMap<Shape, usize>,
    /// With what each has spare.
    pub(super) ranked: BTreeMap<Rank, Resources>,
    /// The nodes with held room, by all that they have free.
    pub(super) withheld: BySize,
    pub(super) capacity: Amounts,
    pub(super) used: Amounts,
    pub(super) free_to_all: Resources,
    /// The nodes that are kept for some queues, or for the users of some resource.
    pub(super) kept: BTreeSet<NodeName>,
    pub(super) expected: usize,
}

impl Index {
    /// For each spare size that holds `need`, how many nodes have it.
    pub(super) fn with_spare(&self, need: Resources) -> impl Iterator<Item = usize> {
        let enough = self.by_spare.range(shape(need)..);
        enough.filter(move |(size, _)| size.1 >= need.memory).map(|(_, &nodes)| nodes)
    }

    pub(super) fn add(&mut self, node: &Node) {
        let name = &node.info.name;
        self.by_capacity.insert(node.info.capacity, name);
        self.by_room_beside_masters.insert(node.beside_masters(), name);
        self.capacity += &node.offers;
        self.kept.extend(node.is_kept().then(|| name.clone()));
        self.expected += usize::from(node.link == Link::Expected);
        self.add_load(node);
    }

    pub(super) fn subtract(&mut self, node: &Node) {
        let name = &node.info.name;
        self.by_capacity.remove(node.info.capacity, name);
        self.by_room_beside_masters.remove(node.beside_masters(), name);
        self.capacity -= &node.offers;
        self.kept.remove(name);
        self.expected -= usize::from(node.link == Link::Expected);
        self.subtract_load(node);
    }

    /// The part of [`Index::add`] that follows from what is taken and held on the node.
    pub(super) fn add_load(&mut self, node: &Node) {
        self.used += &node.used;
        self.free_to_all += node.free_to_all();
        if node.has_held_room() {
            self.withheld.insert(node.free(), &node.info.name);
        }
        if node.has_spare_room() {
            *self.by_spare.entry(shape(node.spare())).or_default() += 1;
            self.ranked.insert(node.rank(), node.spare());
        }
    }

    pub(super) fn subtract_load(&mut self, node: &Node) {
        self.used -= &node.used;
        self.free_to_all = self.free_to_all.saturating_sub(node.free_to_all());
        if node.has_held_room() {
            self.withheld.remove(node.free(), &node.info.name);
        }
        if node.has_spare_room() {
            let size = shape(node.spare());
            let nodes = self.by_spare.get_mut(&size).expect("the node was added");
            *nodes -= 1;
            if *nodes == 0 {
                self.by_spare.remove(&size);
            }
            self.ranked.remove(&node.rank());
        }
    }
}
