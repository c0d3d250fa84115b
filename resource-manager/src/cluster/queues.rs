//! The queue tree, and what each queue and each user in it holds.

use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::Arc;

use bobbin_protocol::AppId;

use crate::Config;
use crate::config::{QueueSettings, parent_name};
use crate::queue::{Amounts, QueuePolicy, Resource};

/// The only queue, unless the settings name others.
const DEFAULT: &str = "default";

/// A queue keeps its id, its name and so its parent through every reload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct QueueId(usize);

pub(super) const ROOT: QueueId = QueueId(0);

/// Whom a container is charged to.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Account {
    pub(super) app: AppId,
    pub(super) queue: QueueId,
    pub(super) user: Arc<str>,
}

/// Anybody whose holdings are summed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Party {
    App(AppId),
    Queue(QueueId),
    User(QueueId, Arc<str>),
}

/// The most of some resources. The rest are unlimited.
#[derive(Clone, Debug, Default)]
pub(super) struct Cap(pub(super) BTreeMap<String, u64>);

impl Cap {
    /// As much of `wanted` as may be added to `held`.
    pub(super) fn clip(&self, wanted: &Amounts, held: &Amounts) -> Amounts {
        wanted.map(|resource, amount| match self.0.get(resource.name()) {
            Some(most) => amount.min(most.saturating_sub(held.get(resource))),
            None => amount,
        })
    }

    /// A resource, with its limit, of which `wanted` may not be added to `held`.
    pub(super) fn passed(&self, wanted: &Amounts, held: &Amounts) -> Option<(Resource<'_>, u64)> {
        let limits = self.0.iter().map(|(name, &most)| (Resource::named(name), most));
        limits.into_iter().find(|&(it, most)| wanted.get(it) > most.saturating_sub(held.get(it)))
    }
}

/// What a queue and those beneath it hold, or one user there.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Tally {
    pub(super) usage: Amounts,
    /// The part of `usage` that masters hold.
    pub(super) masters: Amounts,
    /// The applications whose outcome is open.
    pub(super) apps: usize,
    /// Those of them that have been let in.
    pub(super) running: usize,
}

pub(super) struct Queue {
    pub(super) name: Arc<str>,
    pub(super) parent: Option<QueueId>,
    pub(super) settings: QueueSettings,
    /// Whether the settings no longer have it.
    pub(super) removed: bool,
    /// Whether it takes submissions: it is in the settings, and no queue there is beneath it.
    pub(super) open: bool,
    /// Its place among the host's policies.
    pub(super) policy: usize,
    /// Whether that policy aims at equal shares.
    pub(super) shares: bool,
    pub(super) master_share: f64,
    /// Its own, or the sum of its children's where that is more.
    pub(super) guarantee: Amounts,
    /// The sum of its children's.
    pub(super) guaranteed_beneath: Amounts,
    pub(super) cap: Cap,
    pub(super) user_cap: Cap,
    pub(super) tally: Tally,
    pub(super) users: BTreeMap<Arc<str>, Tally>,
}

/// Every queue that this RM has known. A parent comes before its children.
#[derive(Default)]
pub(super) struct Queues {
    all: Vec<Queue>,
    by_name: BTreeMap<Arc<str>, QueueId>,
    /// The capacity of which the percentages were last taken.
    resolved_for: Option<Amounts>,
}

impl Index<QueueId> for Queues {
    type Output = Queue;

    fn index(&self, id: QueueId) -> &Queue {
        &self.all[id.0]
    }
}

impl Queues {
    /// Applies settings whose policies are all among `policies`. A queue that they lack keeps its
    /// limits for the applications that it still has, but loses its guarantee.
    pub(super) fn configure(&mut self, config: &Config, policies: &[Box<dyn QueuePolicy>]) {
        self.all.iter_mut().for_each(|queue| (queue.removed, queue.open) = (true, false));
        let default = BTreeMap::from([(DEFAULT.to_owned(), QueueSettings::default())]);
        let stated = if config.queues.is_empty() { &default } else { &config.queues };
        for name in stated.keys() {
            let id = self.ensure(name);
            for (height, above) in self.path(id).collect::<Vec<_>>().into_iter().enumerate() {
                let queue = &mut self.all[above.0];
                queue.settings = stated.get(&*queue.name).cloned().unwrap_or_default();
                queue.open = height == 0 && queue.removed;
                queue.removed = false;
            }
        }
        let place = |name: &str| policies.iter().position(|policy| policy.name() == name);
        for index in 0..self.all.len() {
            let (policy, master_share) = match self.all[index].parent {
                Some(parent) => (self[parent].policy, self[parent].master_share),
                None => (place(&config.policy).unwrap_or(0), config.master_share),
            };
            let queue = &mut self.all[index];
            queue.policy = queue.settings.policy.as_deref().and_then(place).unwrap_or(policy);
            queue.shares = policies[queue.policy].evens_shares();
            queue.master_share = queue.settings.master_share.unwrap_or(master_share);
        }
        self.resolved_for = None;
    }

    /// The queue of that name. If there is none it is made, as one that has been removed.
    pub(super) fn ensure(&mut self, name: &str) -> QueueId {
        if let Some(id) = self.find(name) {
            return id;
        }
        let parent = (!name.is_empty()).then(|| self.ensure(parent_name(name)));
        let inherited = parent.map(|it| (self[it].policy, self[it].shares, self[it].master_share));
        let (policy, shares, master_share) = inherited.unwrap_or_default();
        let (settings, guarantee, cap, user_cap, tally, users) = Default::default();
        let (id, name) = (QueueId(self.all.len()), Arc::<str>::from(name));
        self.by_name.insert(name.clone(), id);
        self.all.push(Queue {
            name,
            parent,
            settings,
            removed: true,
            open: false,
            policy,
            shares,
            master_share,
            guarantee,
            guaranteed_beneath: Amounts::default(),
            cap,
            user_cap,
            tally,
            users,
        });
        id
    }

    /// Turns percentages into amounts, if the cluster's capacity or the settings have changed.
    pub(super) fn resolve(&mut self, capacity: &Amounts) {
        if self.resolved_for.as_ref() == Some(capacity) {
            return;
        }
        self.resolved_for = Some(capacity.clone());
        let mut beneath = vec![Amounts::default(); self.all.len()];
        for (index, queue) in self.all.iter_mut().enumerate().rev() {
            queue.cap = Cap(queue.settings.cap.resolve(capacity, f64::ceil));
            queue.user_cap = Cap(queue.settings.user_cap.resolve(capacity, f64::ceil));
            let own = queue.settings.guarantee.resolve(capacity, f64::floor);
            let own = own.iter().filter(|_| !queue.removed);
            let own: Amounts = own.map(|(name, &amount)| (Resource::named(name), amount)).collect();
            queue.guarantee = queue.cap.clip(&own.at_least(&beneath[index]), &Amounts::default());
            queue.guaranteed_beneath = beneath[index].clone();
            if let Some(parent) = queue.parent {
                beneath[parent.0] += &queue.guarantee;
            }
        }
    }

    pub(super) fn find(&self, name: &str) -> Option<QueueId> {
        self.by_name.get(name).copied()
    }

    /// One copy of a user's name serves all of their applications.
    pub(super) fn user_named(&self, name: &str) -> Arc<str> {
        self[ROOT].users.get_key_value(name).map_or_else(|| name.into(), |(user, _)| user.clone())
    }

    /// By name, the root first.
    pub(super) fn iter(&self) -> impl Iterator<Item = (QueueId, &Queue)> {
        self.by_name.values().map(|&id| (id, &self[id]))
    }

    /// A queue, and then each above it.
    pub(super) fn path(&self, id: QueueId) -> impl Iterator<Item = QueueId> {
        std::iter::successors(Some(id), |&id| self[id].parent)
    }

    /// All whom an account's containers count against.
    pub(super) fn parties(&self, account: &Account) -> impl Iterator<Item = Party> {
        let both = |id| [Party::Queue(id), Party::User(id, account.user.clone())];
        self.path(account.queue).flat_map(both).chain([Party::App(account.app)])
    }

    /// The caps that an account is under.
    pub(super) fn caps(&self, account: &Account) -> impl Iterator<Item = (Party, &Cap)> {
        self.caps_of(account.queue, &account.user)
    }

    pub(super) fn caps_of(
        &self,
        queue: QueueId,
        user: &Arc<str>,
    ) -> impl Iterator<Item = (Party, &Cap)> {
        self.path(queue).flat_map(move |id| {
            let Queue { cap, user_cap, .. } = &self[id];
            let user = || (Party::User(id, user.clone()), user_cap);
            let whole = (!cap.0.is_empty()).then_some((Party::Queue(id), cap));
            whole.into_iter().chain((!user_cap.0.is_empty()).then(user))
        })
    }

    /// Whether what `user` holds in `queue` counts against `party`, a queue or a user.
    pub(super) fn counts_against(&self, queue: QueueId, user: &str, party: &Party) -> bool {
        match party {
            Party::Queue(id) => self.path(queue).any(|it| it == *id),
            Party::User(id, name) => **name == *user && self.path(queue).any(|it| it == *id),
            Party::App(_) => false,
        }
    }

    pub(super) fn tally(&self, party: &Party) -> Option<&Tally> {
        match party {
            Party::Queue(id) => Some(&self[*id].tally),
            Party::User(id, user) => self[*id].users.get(user),
            Party::App(_) => None,
        }
    }

    /// Changes every tally that an account counts in.
    pub(super) fn count(&mut self, account: &Account, change: impl Fn(&mut Tally)) {
        let mut next = Some(account.queue);
        while let Some(id) = next {
            let queue = &mut self.all[id.0];
            change(&mut queue.tally);
            let user = match queue.users.get_mut(&account.user) {
                Some(user) => user,
                None => queue.users.entry(account.user.clone()).or_default(),
            };
            change(user);
            if *user == Tally::default() {
                queue.users.remove(&account.user);
            }
            next = queue.parent;
        }
    }
}
