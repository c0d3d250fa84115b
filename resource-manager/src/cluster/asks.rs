//! What an application waits for.

use std::ops::Deref;
use std::sync::Arc;

use bobbin_protocol::messages::Command;
use bobbin_protocol::{NodeName, Resources};
use smallvec::SmallVec;

use super::fit::{Lot, Need};
use super::lookahead::{prefetch, prefetch_count};
use super::roll::Roll;
use crate::queue::Amounts;

/// All that is asked of a container. Asks that follow each other mostly share one.
#[derive(PartialEq)]
pub(super) struct Pattern {
    pub(super) need: Need,
    pub(super) most: Amounts,
    pub(super) near: Vec<NodeName>,
    pub(super) command: Arc<Command>,
    pub(super) command_bytes: usize,
}

/// Containers of one pattern that wait for room.
pub(super) struct Ask {
    /// The highest first, so that the next to be granted is the cheapest to take out.
    numbers: SmallVec<[u32; 4]>,
    pub(super) pattern: Arc<Pattern>,
}

impl Deref for Ask {
    type Target = Pattern;

    fn deref(&self) -> &Pattern {
        &self.pattern
    }
}

impl Ask {
    /// `numbers` must rise.
    pub(super) fn new(numbers: &[u32], pattern: Arc<Pattern>) -> Self {
        Self { numbers: numbers.iter().rev().copied().collect(), pattern }
    }

    /// In order.
    pub(super) fn numbers(&self) -> impl ExactSizeIterator<Item = u32> {
        self.numbers.iter().rev().copied()
    }

    fn remove(&mut self, number: u32) -> bool {
        self.numbers.binary_search_by(|it| number.cmp(it)).map(|at| self.numbers.remove(at)).is_ok()
    }
}

/// One ask whose containers are granted one by one, or the asks of a gang. None of them is empty.
pub(super) struct Request {
    pub(super) asks: SmallVec<[Ask; 1]>,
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
        *self.asks[0].numbers.last().expect("no ask is empty")
    }

    pub(super) fn numbers(&self) -> impl Iterator<Item = u32> {
        self.asks.iter().flat_map(Ask::numbers)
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
    by_order: Roll<u64, Request>,
    by_number: Roll<u32, u64>,
    /// That of the latest ask.
    latest: Option<Arc<Pattern>>,
    /// The place from which no request is a gang or has another pattern, and how many are there.
    alike: (u64, usize),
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

    pub(super) fn latest(&self) -> Option<&Arc<Pattern>> {
        self.latest.as_ref()
    }

    /// The pattern of all that wait, if that is known to be one and none is in a gang.
    pub(super) fn sole_pattern(&self) -> Option<&Pattern> {
        self.latest.as_deref().filter(|_| self.alike.1 == self.by_order.len().max(1))
    }

    pub(super) fn prefetch(&self) {
        self.by_order.prefetch_keys();
        self.by_number.prefetch_keys();
        self.latest.iter().for_each(|it| prefetch(&**it));
        self.latest.iter().for_each(prefetch_count);
    }

    pub(super) fn prefetch_first(&self) {
        self.by_order.prefetch_first();
        self.by_number.prefetch_first();
        self.prefetch_command();
    }

    pub(super) fn prefetch_command(&self) {
        self.latest.iter().for_each(|it| prefetch_count(&it.command));
    }

    pub(super) fn prefetch_next(&self) {
        self.by_order.prefetch_vacancy();
        self.by_number.prefetch_vacancy();
        self.latest.iter().for_each(|it| prefetch(&*it.command));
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
        self.by_order.range(first..=u64::MAX).map(|(&place, request)| (place, request))
    }

    pub(super) fn push(&mut self, request: Request) {
        let sizes = request.asks.iter().map(|ask| ask.need.size());
        let earlier = (!self.by_order.is_empty()).then_some(self.floor);
        self.floor = sizes.chain(earlier).reduce(Resources::capped_at).unwrap_or_default();
        request.numbers().for_each(|number| self.by_number.insert(number, self.made));
        let pattern = &request.asks[0].pattern;
        let is_alike = self.latest.as_ref().is_some_and(|latest| Arc::ptr_eq(latest, pattern));
        self.alike = match request.gang {
            Some(_) => (self.made + 1, 0),
            None if is_alike => (self.alike.0, self.alike.1 + 1),
            None => (self.made, 1),
        };
        self.latest = Some(pattern.clone());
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
        let at = asks.iter_mut().position(|ask| ask.remove(number));
        if let Some(at) = at.filter(|&at| asks[at].numbers.is_empty()) {
            self.command_bytes -= asks.remove(at).command_bytes;
        }
        if asks.is_empty() {
            self.by_order.remove(&place);
            self.alike.1 -= usize::from(place >= self.alike.0);
        }
    }
}
