//! One node: what it holds, and whether it can be given more.

use bobbin_protocol::messages::{NodeInfo, NodeState};
use bobbin_protocol::{AppId, ContainerId, Resources};

use super::StreamId;
use super::drain::Drain;
use super::index::Rank;
use super::queues::Account;
use super::roll::Roll;
use super::sizes::resources;
use crate::queue::Amounts;

/// A container takes some of both, so either is of no use without the other.
pub(super) fn usable(free: Resources) -> Resources {
    if free.cores.0 == 0 || free.memory.0 == 0 { Resources::default() } else { free }
}

/// What a container takes, and whom that counts against.
pub(super) struct Charge {
    pub(super) size: Amounts,
    /// Nothing for a container of an application that is gone.
    pub(super) account: Option<Account>,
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
    /// No other live node has it, and it is as low as may be, so that a set of nodes is a few bits.
    pub(super) number: usize,
    pub(super) instance: u128,
    /// Until when it may stay silent, by the RM's waking time.
    pub(super) patience: u64,
    pub(super) link: Link,
    /// The connection on which it last registered with this RM.
    pub(super) connection: Option<u64>,
    pub(super) drain: Option<Drain>,
    /// Why it says that it should be given nothing new.
    pub(super) trouble: Option<String>,
    /// What takes room on it. That includes containers that nobody wants, until they have ended.
    pub(super) containers: Roll<ContainerId, Charge>,
    /// Its capacity, countable resources included.
    pub(super) offers: Amounts,
    pub(super) used: Amounts,
    /// The part of `used` that masters hold.
    pub(super) masters: Resources,
    /// The sum of the claims' seats on it, which need not be free yet.
    pub(super) held: Resources,
    /// The live applications that may have files on it, each once.
    pub(super) apps: Vec<AppId>,
    /// When it was last given a master, counted in masters.
    pub(super) last_master: u64,
}

impl Node {
    pub(super) fn free(&self) -> Resources {
        self.info.capacity.saturating_sub(resources(&self.used))
    }

    /// What is free and held for nobody.
    pub(super) fn spare(&self) -> Resources {
        self.free().saturating_sub(self.held)
    }

    pub(super) fn is_kept(&self) -> bool {
        !(self.info.only_queues.is_empty() && self.info.only_for.is_empty())
    }

    pub(super) fn takes_work(&self) -> bool {
        self.session().is_some() && self.is_in_service()
    }

    /// Whether it could start some container now in room that is held for nobody.
    pub(super) fn has_spare_room(&self) -> bool {
        self.takes_work() && usable(self.spare()) != Resources::default()
    }

    /// Whether it could start some container now in room that is held for somebody.
    pub(super) fn has_held_room(&self) -> bool {
        self.held != Resources::default()
            && self.takes_work()
            && usable(self.free()) != Resources::default()
    }

    pub(super) fn is_in_service(&self) -> bool {
        self.drain.is_none() && self.trouble.is_none()
    }

    /// Whether the deadline of its drain has passed.
    pub(super) fn is_given_up(&self) -> bool {
        self.drain.is_some_and(|drain| drain.overdue)
    }

    pub(super) fn state(&self) -> NodeState {
        let away = |why: &str| NodeState::Unavailable(why.to_owned());
        let unneeded = self.containers.is_empty() && (self.apps.is_empty() || self.is_given_up());
        match (self.drain, self.link) {
            (Some(_), Link::Open(_) | Link::Broken) if unneeded => NodeState::Drained,
            (Some(Drain { deadline, .. }), _) => NodeState::Draining { deadline },
            (None, Link::Open(_)) => self.trouble.as_deref().map_or(NodeState::Running, away),
            (None, Link::Broken) => away("its connection ended"),
            (None, Link::Expected) => {
                away("it has not connected since the resource manager started")
            }
        }
    }

    /// What it has free that any application could be given.
    pub(super) fn free_to_all(&self) -> Resources {
        let open = self.takes_work() && !self.is_kept();
        if open { usable(self.spare()) } else { Resources::default() }
    }

    pub(super) fn containers_of(&self, app: AppId) -> impl Iterator<Item = ContainerId> {
        let all = app.attempt(0).container(0)..=app.attempt(u32::MAX).container(u32::MAX);
        self.containers.range(all).map(|(&id, _)| id)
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

    pub(super) fn rank(&self) -> Rank {
        let load = self.used.dominant_share(&self.offers);
        (load, self.last_master, self.info.name.clone())
    }
}
