//! The lineage: a flat table of how each RDD is made. Nothing here recurses on its depth.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter, Write};
use std::ops::Range;
use std::panic::Location;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::ids::{self, RddId};
use crate::{Error, Operator};

/// An operator's name, and the line of the user's program that called it.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    name: &'static str,
    location: &'static Location<'static>,
}

impl Site {
    /// The caller's line.
    #[track_caller]
    pub fn of(name: &'static str) -> Self {
        Self { name, location: Location::caller() }
    }
}

impl Display for Site {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let file = self.location.file().rsplit('/').next().unwrap_or_default();
        write!(f, "{} at {file}:{}", self.name, self.location.line())
    }
}

/// Which partitions of a parent one partition of its child reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Link {
    /// The one of the same number.
    Same,
    /// The parent's partitions are the child's from this one on, as in a union.
    From(u32),
    /// An even run of neighbours, as in a coalesce.
    Run,
    /// The child's number divided by this.
    Quotient(u32),
    /// The child's number modulo the parent's count.
    Remainder,
    /// The parent is a sink that writes a shuffle. The child reads its own share of every
    /// partition's output.
    Shuffle,
}

impl Link {
    /// The partitions, of a parent that has `parents`, for `partition` of a child's `children`.
    pub(crate) fn partitions(self, partition: u32, children: u32, parents: u32) -> Range<u32> {
        let one = |only: u32| only..only + 1;
        let bound = |at: u32| (u64::from(at) * u64::from(parents) / u64::from(children)) as u32;
        match self {
            Self::Same | Self::Shuffle => one(partition),
            Self::From(first) => {
                partition.checked_sub(first).filter(|&own| own < parents).map_or(0..0, one)
            }
            Self::Run => bound(partition)..bound(partition + 1),
            Self::Quotient(divisor) => one(partition / divisor),
            Self::Remainder => one(partition % parents),
        }
    }
}

/// Where a persisted RDD's partitions are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Storage {
    /// In memory, as they are. Those that don't fit are computed again when needed.
    Memory,
    /// In memory, and those that don't fit on the node's disk.
    MemoryAndDisk,
    /// Serialized on the node's disk.
    Disk,
}

/// What one partition of a source is.
#[derive(Clone, Debug, Default)]
pub struct Split {
    /// What its task is given.
    pub data: Bytes,
    /// What an error calls it, such as its file; or nothing.
    pub label: String,
    /// The names of the nodes on which it is best read.
    pub nodes: Vec<String>,
}

/// Whether running an operator on pieces of a partition, and joining the outputs, shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grain {
    /// It would: the operator must see the whole partition.
    Partition,
    /// It would not, for pieces of the first parent.
    Record,
    /// It would not, for pieces of one of the parents marked here, each against all of the other.
    Join([bool; 2]),
}

/// How one RDD is made, or how a stage's output is. Broadcasts and accumulators are recipes too,
/// with no partitions, so that they live as long as something can reach them.
#[derive(Debug)]
pub struct Recipe {
    /// Who made it.
    pub site: Site,
    /// Whether it is a helper that a description of the lineage leaves out.
    pub hidden: bool,
    /// How many partitions it has.
    pub partitions: u32,
    /// What it reads.
    pub parents: Vec<(RddId, Link)>,
    /// Its code, or why it can't run. Transformations can't fail, so a job reports this.
    pub operator: Result<Operator, Error>,
    /// The broadcasts and accumulators that its arguments mention.
    pub uses: Vec<RddId>,
    /// One for each partition, or none.
    pub splits: Vec<Split>,
    /// Whether it acts on the world outside, so that it should run twice only after a failure.
    pub has_effects: bool,
    /// Whether a partition can be computed in pieces.
    pub grain: Grain,
}

struct Entry {
    recipe: Recipe,
    storage: Option<Storage>,
    /// Handles, children and jobs.
    references: usize,
}

/// The recipes that something can still reach.
#[derive(Default)]
pub(crate) struct Lineage {
    entries: BTreeMap<RddId, Entry>,
    next: u32,
}

impl Lineage {
    /// The id that the next recipe will have.
    pub(crate) fn next_id(&self) -> RddId {
        RddId(self.next)
    }

    /// Adds a recipe, with one reference to it.
    pub(crate) fn add(&mut self, recipe: Recipe) -> RddId {
        for held in held_by(&recipe) {
            self.retain(held);
        }
        let id = RddId(ids::next(&mut self.next));
        self.entries.insert(id, Entry { recipe, storage: None, references: 1 });
        id
    }

    pub(crate) fn retain(&mut self, id: RddId) {
        self.entry(id).references += 1;
    }

    /// Drops a reference, and returns what nothing reaches any more.
    pub(crate) fn release(&mut self, id: RddId) -> Vec<(RddId, Recipe)> {
        let (mut gone, mut stack) = (Vec::new(), vec![id]);
        while let Some(id) = stack.pop() {
            let entry = self.entry(id);
            entry.references -= 1;
            if entry.references == 0
                && let Some(Entry { recipe, .. }) = self.entries.remove(&id)
            {
                stack.extend(held_by(&recipe));
                gone.push((id, recipe));
            }
        }
        gone
    }

    fn entry(&mut self, id: RddId) -> &mut Entry {
        self.entries.get_mut(&id).expect("whoever names a recipe holds a reference to it")
    }

    pub(crate) fn get(&self, id: RddId) -> Option<&Recipe> {
        self.entries.get(&id).map(|entry| &entry.recipe)
    }

    /// All that is made from `id`, at any remove.
    pub(crate) fn descendants(&self, id: RddId) -> BTreeSet<RddId> {
        let mut found = BTreeSet::new();
        for (&later, entry) in self.entries.range(id..) {
            if entry.recipe.parents.iter().any(|(from, _)| *from == id || found.contains(from)) {
                found.insert(later);
            }
        }
        found
    }

    pub(crate) fn storage(&self, id: RddId) -> Option<Storage> {
        self.entries.get(&id)?.storage
    }

    pub(crate) fn set_storage(&mut self, id: RddId, storage: Option<Storage>) {
        self.entry(id).storage = storage;
    }

    /// A line for each RDD behind `id`, indented once more at each shuffle.
    pub(crate) fn describe(&self, id: RddId) -> String {
        const DEEPEST: usize = 16;
        let (mut text, mut seen) = (String::new(), BTreeSet::new());
        let mut stack = vec![(id, 0, false)];
        while let Some((id, depth, shuffled)) = stack.pop() {
            let (recipe, first) = (&self[id], seen.insert(id));
            if !recipe.hidden {
                let indent = "   ".repeat(usize::min(depth, DEEPEST) - usize::from(shuffled));
                let arrow = if shuffled { "+- " } else { "" };
                let stored = self.storage(id).map(|storage| format!(", persisted: {storage:?}"));
                let stored = stored.unwrap_or_default();
                let again = if first { "" } else { ", as above" };
                let Recipe { site, partitions, .. } = recipe;
                let _ =
                    writeln!(text, "{indent}{arrow}({partitions}) {site} [{id}]{stored}{again}");
            }
            for &(parent, link) in recipe.parents.iter().rev().filter(|_| first) {
                let crosses = link == Link::Shuffle;
                let pending = crosses || (shuffled && recipe.hidden);
                stack.push((parent, depth + usize::from(crosses), pending));
            }
        }
        text
    }
}

impl std::ops::Index<RddId> for Lineage {
    type Output = Recipe;

    fn index(&self, id: RddId) -> &Recipe {
        &self.entries[&id].recipe
    }
}

fn held_by(recipe: &Recipe) -> impl Iterator<Item = RddId> {
    recipe.parents.iter().map(|&(parent, _)| parent).chain(recipe.uses.iter().copied())
}
