//! Numbers that mean something within one attempt of an application. None is ever used twice.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($(#[$doc:meta])* $visibility:vis $name:ident($number:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        $visibility struct $name(pub(crate) $number);

        impl Display for $name {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

ids! {
    /// An entry of the lineage table. Its parents have lower ids.
    pub RddId(u32);
    /// One action.
    pub(crate) JobId(u32);
    /// The tasks that compute one sink. Its parents have lower ids.
    pub(crate) StageId(u32);
    /// A stage's plan, made afresh each time that the stage starts.
    pub(crate) PlanId(u32);
    /// One attempt at one task.
    pub(crate) TaskId(u64);
    /// An executor, numbered as its container is.
    pub(crate) ExecutorId(u32);
    /// A node, from when it joins until it is lost. If it returns, it is another.
    pub(crate) NodeId(u32);
}

/// One partition of one RDD.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct BlockId {
    pub(crate) rdd: RddId,
    pub(crate) partition: u32,
}

impl BlockId {
    /// Every partition of `rdd`, as a range of an ordered map.
    pub(crate) fn all_of(rdd: RddId) -> std::ops::RangeInclusive<Self> {
        Self { rdd, partition: 0 }..=Self { rdd, partition: u32::MAX }
    }
}

/// Takes the next number of a counter.
pub(crate) fn next(counter: &mut u32) -> u32 {
    *counter += 1;
    *counter - 1
}
