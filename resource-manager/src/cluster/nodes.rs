//! The nodes, what each holds, and the indexes that find room without looking at them all.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bobbin_protocol::messages::{NodeInfo, NodeReport, NodeState};
use bobbin_protocol::{AppId, ContainerId, Cores, Memory, NodeName, Resources};

use super::{NodeRecord, StreamId};
use crate::limits::LOST_NODES;
use crate::queue::Amounts;

/// A size, as a key.
pub(super) type Shape = (Cores, Memory);

pub(super) fn shape(size: Resources) -> Shape {
    (size.cores, size.memory)
}

pub(super) fn amounts(size: Resources) -> Amounts {
    Amounts::new(size.cores.0, size.memory.0)
}

/// How the RM is in touch with a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Link {
    Open(StreamId),
    /// Its session ended, and it has until its timeout to open another.
    Broken,
    /// An earlier RM knew it, and it has not yet told this one what it holds.
    Expected,
}

pub(super) struct Node {
    pub(super) info: NodeInfo,
    pub(super) instance: u128,
    pub(super) link: Link,
    /// What takes room on it. That includes containers that nobody wants, until they have ended.
    pub(super) containers: BTreeMap<ContainerId, Resources>,
    pub(super) used: Resources,
    /// The part of `used` that masters hold.
    pub(super) masters: Resources,
    /// The live applications that may have files on it.
    pub(super) apps: BTreeSet<AppId>,
    /// When it was last given a master, counted in masters.
    last_master: u64,
}

impl Node {
    pub(super) fn free(&self) -> Resources {
        self.info.capacity.saturating_sub(self.used)
    }

    /// What would be free if only masters ran.
    pub(super) fn beside_masters(&self) -> Resources {
        self.info.capacity.saturating_sub(self.masters)
    }

    pub(super) fn session(&self) -> Option<StreamId> {
        match self.link {
            Link::Open(stream) => Some(stream),
            Link::Broken | Link::Expected => None,
        }
    }

    fn rank(&self) -> Rank {
        let load = amounts(self.used).dominant_share(amounts(self.info.capacity));
        (load, self.last_master, self.info.name.clone())
    }
}

/// The order in which nodes are given work: by load, then by how long ago they got a master.
type Rank = (u128, u64, NodeName);

/// Nodes grouped by some size of theirs. A cluster has far fewer sizes than nodes.
#[derive(Debug, Default, PartialEq)]
pub(super) struct BySize(BTreeMap<Shape, BTreeSet<NodeName>>);

impl BySize {
    /// The nodes whose size is at least `need`.
    pub(super) fn holding(&self, need: Resources) -> impl Iterator<Item = &NodeName> {
        let enough = self.0.range(shape(need)..).filter(move |(size, _)| size.1 >= need.memory);
        enough.flat_map(|(_, names)| names)
    }

    pub(super) fn sizes(&self) -> impl Iterator<Item = Resources> {
        self.0.keys().map(|&(cores, memory)| Resources::new(cores, memory))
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
    ranked: BTreeSet<Rank>,
    pub(super) capacity: Resources,
    pub(super) expected: usize,
}

impl Index {
    pub(super) fn add(&mut self, node: &Node) {
        let name = &node.info.name;
        self.by_capacity.insert(node.info.capacity, name);
        self.by_room_beside_masters.insert(node.beside_masters(), name);
        self.capacity += node.info.capacity;
        self.expected += usize::from(node.link == Link::Expected);
        if node.session().is_some() {
            self.by_free.insert(node.free(), name);
            self.ranked.insert(node.rank());
        }
    }

    fn subtract(&mut self, node: &Node) {
        let name = &node.info.name;
        self.by_capacity.remove(node.info.capacity, name);
        self.by_room_beside_masters.remove(node.beside_masters(), name);
        self.by_free.remove(node.free(), name);
        self.ranked.remove(&node.rank());
        self.capacity = self.capacity.saturating_sub(node.info.capacity);
        self.expected -= usize::from(node.link == Link::Expected);
    }
}

/// The nodes that are not lost, and the names of the latest that are.
#[derive(Default)]
pub(super) struct Nodes {
    live: BTreeMap<NodeName, Node>,
    lost: VecDeque<NodeInfo>,
    index: Index,
    masters_placed: u64,
}

impl Nodes {
    pub(super) fn get(&self, name: &NodeName) -> Option<&Node> {
        self.live.get(name)
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &Node> {
        self.live.values()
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

    pub(super) fn infos(&self) -> impl Iterator<Item = NodeInfo> {
        self.iter().map(|node| node.info.clone())
    }

    /// The nodes that can start a container of size `need` now, the least loaded first.
    pub(super) fn with_room(&self, need: Resources) -> impl Iterator<Item = &Node> {
        // The count ends the walk at the last node with room, and at once if there is none.
        let mut count = self.index.by_free.holding(need);
        let ranked = self.index.ranked.iter().map(|(_, _, name)| &self.live[name]);
        let mut fitting = ranked.filter(move |node| need.fits_in(node.free()));
        std::iter::from_fn(move || count.next().and_then(|_| fitting.next()))
    }

    /// Adds a node, or renews what is known of one while keeping what it holds.
    pub(super) fn admit(&mut self, NodeRecord { info, instance }: NodeRecord, link: Link) {
        let name = info.name.clone();
        if self.live.contains_key(&name) {
            return self.update(&name, |node| (node.info, node.link) = (info, link));
        }
        self.lost.retain(|lost| lost.name != name);
        let node = Node {
            info,
            instance,
            link,
            containers: BTreeMap::new(),
            used: Resources::default(),
            masters: Resources::default(),
            apps: BTreeSet::new(),
            last_master: 0,
        };
        self.index.add(&node);
        self.live.insert(name, node);
    }

    pub(super) fn lose(&mut self, name: &NodeName) -> Option<Node> {
        let node = self.live.remove(name)?;
        self.index.subtract(&node);
        self.lost.push_back(node.info.clone());
        if self.lost.len() > LOST_NODES {
            self.lost.pop_front();
        }
        Some(node)
    }

    pub(super) fn set_link(&mut self, name: &NodeName, link: Link) {
        self.update(name, |node| node.link = link);
    }

    /// Notes whether an application may have files on a node.
    pub(super) fn set_app(&mut self, name: &NodeName, app: AppId, present: bool) {
        if let Some(Node { apps, .. }) = self.live.get_mut(name) {
            let _ = if present { apps.insert(app) } else { apps.remove(&app) };
        }
    }

    /// Takes room for a container, unless it already has it.
    pub(super) fn charge(&mut self, name: &NodeName, id: ContainerId, size: Resources) {
        self.masters_placed += u64::from(id.is_master());
        let turn = self.masters_placed;
        self.update(name, |node| {
            if node.containers.contains_key(&id) {
                return;
            }
            node.containers.insert(id, size);
            node.used += size;
            if id.is_master() {
                node.masters += size;
                node.last_master = turn;
            }
        });
    }

    /// Frees a container's room, if it has any.
    pub(super) fn discharge(&mut self, name: &NodeName, id: ContainerId) {
        self.update(name, |node| {
            let size = node.containers.remove(&id).unwrap_or_default();
            node.used = node.used.saturating_sub(size);
            if id.is_master() {
                node.masters = node.masters.saturating_sub(size);
            }
        });
    }

    fn update(&mut self, name: &NodeName, change: impl FnOnce(&mut Node)) {
        if let Some(node) = self.live.get_mut(name) {
            self.index.subtract(node);
            change(node);
            self.index.add(node);
        }
    }

    pub(super) fn reports(&self) -> Vec<NodeReport> {
        let away = |why: &str| NodeState::Unavailable(why.to_owned());
        let live = self.iter().map(|node| NodeReport {
            info: node.info.clone(),
            state: match node.link {
                Link::Open(_) => NodeState::Running,
                Link::Broken => away("its connection ended"),
                Link::Expected => away("it has not connected since the resource manager started"),
            },
            used: node.used,
            containers: node.containers.len() as u32,
        });
        let lost = self.lost.iter().map(|info| NodeReport {
            info: info.clone(),
            state: NodeState::Lost,
            used: Resources::default(),
            containers: 0,
        });
        let mut reports: Vec<_> = live.chain(lost).collect();
        reports.sort_by(|a, b| a.info.name.cmp(&b.info.name));
        reports
    }
}
