//! What an application waits for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bobbin_protocol::messages::Command;
use bobbin_protocol::{NodeName, Resources};

use super::fit::{Lot, Need};
use crate::queue::Amounts;

/// Containers of one shape that wait for room.
pub(super) struct Ask {
    pub(super) numbers: BTreeSet<u32>,
    pub(super) need: Need,
    pub(super) most: Amounts,
    pub(super) near: Vec<NodeName>,
    pub(super) command: Arc<Command>,
    pub(super) command_bytes: usize,
}

/// One ask whose containers are granted one by one, or the asks of a gang. None of them is empty.
pub(super) struct Request {
    pub(super) asks: Vec<Ask>,
    /// The lowest number that the gang was asked for with.
    pub(super) gang: Option<u32>,
    /// How many containers the RM had granted when this was made or last served.
    pub(super) since: u64,
    /// When it was made, in Unix milliseconds.
    pub(super) asked_at: u64,
}

impl Request {
    /// The container that is next to be granted.
    pub(super) fn head(&self) -> u32 {
        *self.asks[0].numbers.first().expect("no ask is empty")
    }

    pub(super) fn numbers(&self) -> impl Iterator<Item = u32> {
        self.asks.iter().flat_map(|ask| ask.numbers.iter().copied())
    }

    /// What must be granted at once, an entry for each ask.
    pub(super) fn lots(&self) -> Vec<Lot> {
        let count = |ask: &Ask| if self.gang.is_some() { ask.numbers.len() } else { 1 };
        self.asks.iter().map(|ask| Lot { need: ask.need.clone(), count: count(ask) }).collect()
    }
}

/// An application's requests, in the order made.
#[derive(Default)]
pub(super) struct Asks {
    by_order: BTreeMap<u64, Request>,
    by_number: BTreeMap<u32, u64>,
    made: u64,
    floor: Resources,
    command_bytes: usize,
}

impl Asks {
    /// How many containers wait.
    pub(super) fn len(&self) -> usize {
        self.by_number.len()
    }

    pub(super) fn contains(&self, number: u32) -> bool {
        self.by_number.contains_key(&number)
    }

    pub(super) fn get(&self, number: u32) -> Option<&Request> {
        self.by_order.get(self.by_number.get(&number)?)
    }

    /// No ask is for fewer cores or less memory than this.
    pub(super) fn floor(&self) -> Resources {
        self.floor
    }

    pub(super) fn command_bytes(&self) -> usize {
        self.command_bytes
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Request> {
        self.by_order.values()
    }

    /// The requests from the place `first` on, each with its place.
    pub(super) fn from(&self, first: u64) -> impl Iterator<Item = (u64, &Request)> {
        self.by_order.range(first..).map(|(&place, request)| (place, request))
    }

    pub(super) fn push(&mut self, request: Request) {
        let sizes = request.asks.iter().map(|ask| ask.need.size());
        let earlier = (!self.by_order.is_empty()).then_some(self.floor);
        self.floor = sizes.chain(earlier).reduce(Resources::capped_at).unwrap_or_default();
        self.by_number.extend(request.numbers().map(|number| (number, self.made)));
        self.command_bytes += request.asks.iter().map(|ask| ask.command_bytes).sum::<usize>();
        self.by_order.insert(self.made, request);
        self.made += 1;
    }

    /// Counts the wait of the request for `number` anew.
    pub(super) fn renew(&mut self, number: u32, since: u64) {
        if let Some(request) = self.by_number.get(&number).and_then(|at| self.by_order.get_mut(at))
        {
            request.since = since;
        }
    }

    pub(super) fn remove(&mut self, number: u32) {
        let Some(place) = self.by_number.remove(&number) else { return };
        let asks = &mut self.by_order.get_mut(&place).expect("a waiting number has a request").asks;
        let at = asks.iter_mut().position(|ask| ask.numbers.remove(&number));
        if let Some(at) = at.filter(|&at| asks[at].numbers.is_empty()) {
            self.command_bytes -= asks.remove(at).command_bytes;
        }
        if asks.is_empty() {
            self.by_order.remove(&place);
        }
    }
}
