//! Quantities of every resource at once.

use std::collections::BTreeMap;
use std::ops::{AddAssign, SubAssign};

/// The whole, in the units of a share.
pub const WHOLE: u64 = 1_000_000_000;

/// One kind of resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource<'a> {
    /// Processor time, in thousandths of a core.
    Cores,
    /// Memory, in bytes.
    Memory,
    /// A countable resource, such as `gpu`.
    Counted(&'a str),
}

impl<'a> Resource<'a> {
    /// `cores`, `memory`, or else a countable resource.
    pub fn named(name: &'a str) -> Self {
        match name {
            "cores" => Self::Cores,
            "memory" => Self::Memory,
            name => Self::Counted(name),
        }
    }

    /// The name that [`Resource::named`] reads.
    pub fn name(self) -> &'a str {
        match self {
            Self::Cores => "cores",
            Self::Memory => "memory",
            Self::Counted(name) => name,
        }
    }
}

/// A quantity of each resource. Sums and differences saturate. Its order is only for use as a key:
/// [`Amounts::fits_in`] compares sizes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amounts {
    /// Thousandths of a core.
    pub millicores: u64,
    /// Bytes of memory.
    pub memory_bytes: u64,
    /// It holds no zero, so that equal amounts compare as equal.
    counted: BTreeMap<String, u64>,
}

impl Amounts {
    /// That much of each, and nothing countable.
    pub const fn new(millicores: u64, memory_bytes: u64) -> Self {
        Self { millicores, memory_bytes, counted: BTreeMap::new() }
    }

    /// How much it has of one resource.
    pub fn get(&self, resource: Resource<'_>) -> u64 {
        match resource {
            Resource::Cores => self.millicores,
            Resource::Memory => self.memory_bytes,
            Resource::Counted(name) => self.counted.get(name).copied().unwrap_or(0),
        }
    }

    /// Changes how much it has of one resource.
    pub fn set(&mut self, resource: Resource<'_>, amount: u64) {
        match resource {
            Resource::Cores => self.millicores = amount,
            Resource::Memory => self.memory_bytes = amount,
            Resource::Counted(name) if amount == 0 => drop(self.counted.remove(name)),
            Resource::Counted(name) => drop(self.counted.insert(name.to_owned(), amount)),
        }
    }

    /// Each resource that it has any of.
    pub fn iter(&self) -> impl Iterator<Item = (Resource<'_>, u64)> {
        let counted = self.counted.iter().map(|(name, &count)| (Resource::Counted(name), count));
        let all = [(Resource::Cores, self.millicores), (Resource::Memory, self.memory_bytes)];
        all.into_iter().filter(|&(_, amount)| amount > 0).chain(counted)
    }

    /// Whether it has nothing at all.
    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// Whether `room` has at least this much of each.
    pub fn fits_in(&self, room: &Self) -> bool {
        self.iter().all(|(resource, amount)| amount <= room.get(resource))
    }

    /// This and `more`.
    #[must_use]
    pub fn plus(mut self, more: &Self) -> Self {
        self += more;
        self
    }

    /// What is left of each after `taken`, or none.
    #[must_use]
    pub fn minus(mut self, taken: &Self) -> Self {
        self -= taken;
        self
    }

    /// What `change` makes of each resource that it has any of.
    #[must_use]
    pub fn map(&self, mut change: impl FnMut(Resource<'_>, u64) -> u64) -> Self {
        self.iter().map(|(resource, amount)| (resource, change(resource, amount))).collect()
    }

    /// The lesser amount of each.
    #[must_use]
    pub fn capped_at(&self, cap: &Self) -> Self {
        self.map(|resource, amount| amount.min(cap.get(resource)))
    }

    /// The greater amount of each.
    #[must_use]
    pub fn at_least(&self, floor: &Self) -> Self {
        floor.clone().minus(self).plus(self)
    }

    /// Only the resources that `other` has any of.
    #[must_use]
    pub fn only(&self, other: &Self) -> Self {
        self.map(|resource, amount| if other.get(resource) > 0 { amount } else { 0 })
    }

    /// The resource of which this is the largest part in `whole`, and that part in units of
    /// [`WHOLE`]. A resource that `whole` lacks is left out.
    pub fn dominant(&self, whole: &Self) -> Option<(Resource<'_>, u64)> {
        let shares = self.iter().filter_map(|(resource, part)| {
            let share =
                (u128::from(part) * u128::from(WHOLE)).checked_div(whole.get(resource).into())?;
            Some((resource, share.try_into().unwrap_or(u64::MAX)))
        });
        shares.max_by_key(|&(_, share)| share)
    }

    /// The part that [`Amounts::dominant`] gives, or 0. It is a whole number so that equal shares
    /// compare as equal.
    pub fn dominant_share(&self, whole: &Self) -> u64 {
        self.dominant(whole).map_or(0, |(_, share)| share)
    }
}

impl AddAssign<&Self> for Amounts {
    fn add_assign(&mut self, more: &Self) {
        for (resource, amount) in more.iter() {
            self.set(resource, self.get(resource).saturating_add(amount));
        }
    }
}

impl SubAssign<&Self> for Amounts {
    fn sub_assign(&mut self, taken: &Self) {
        for (resource, amount) in taken.iter() {
            self.set(resource, self.get(resource).saturating_sub(amount));
        }
    }
}

impl<'a> FromIterator<(Resource<'a>, u64)> for Amounts {
    fn from_iter<I: IntoIterator<Item = (Resource<'a>, u64)>>(parts: I) -> Self {
        let mut amounts = Self::default();
        parts.into_iter().for_each(|(resource, amount)| amounts.set(resource, amount));
        amounts
    }
}
