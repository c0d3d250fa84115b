//! Quantities of every resource at once.

use std::collections::BTreeMap;
use std::ops::{AddAssign, SubAssign};
use std::sync::Arc;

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
    /// It holds no zero and is never empty, so that equal amounts compare as equal. Most amounts
    /// have none, and then cost no more than their two numbers.
    counted: Option<Arc<BTreeMap<String, u64>>>,
}

impl Amounts {
    /// That much of each, and nothing countable.
    #[inline]
    pub const fn new(millicores: u64, memory_bytes: u64) -> Self {
        Self { millicores, memory_bytes, counted: None }
    }

    /// How much it has of one resource.
    #[inline]
    pub fn get(&self, resource: Resource<'_>) -> u64 {
        match resource {
            Resource::Cores => self.millicores,
            Resource::Memory => self.memory_bytes,
            Resource::Counted(name) => self.count(name),
        }
    }

    /// Changes how much it has of one resource.
    #[inline]
    pub fn set(&mut self, resource: Resource<'_>, amount: u64) {
        match resource {
            Resource::Cores => self.millicores = amount,
            Resource::Memory => self.memory_bytes = amount,
            Resource::Counted(name) => self.set_count(name, amount),
        }
    }

    fn count(&self, name: &str) -> u64 {
        self.counted.as_ref().and_then(|counted| counted.get(name)).copied().unwrap_or(0)
    }

    /// Joins `other`'s amount of each resource to its own. Joining 0 must change nothing.
    #[inline]
    fn take_in(&mut self, other: &Self, join: fn(u64, u64) -> u64) {
        self.millicores = join(self.millicores, other.millicores);
        self.memory_bytes = join(self.memory_bytes, other.memory_bytes);
        if let Some(names) = &other.counted {
            self.join_counts(names, other, join);
        }
    }

    /// What `join` makes of its own amount of each resource and `other`'s. It must keep 0 as 0.
    #[inline]
    fn beside(&self, other: &Self, join: fn(u64, u64) -> u64) -> Self {
        let mut joined = Self {
            millicores: join(self.millicores, other.millicores),
            memory_bytes: join(self.memory_bytes, other.memory_bytes),
            counted: self.counted.clone(),
        };
        if let Some(names) = &self.counted {
            joined.join_counts(names, other, join);
        }
        joined
    }

    #[cold]
    fn join_counts(
        &mut self,
        names: &BTreeMap<String, u64>,
        other: &Self,
        join: fn(u64, u64) -> u64,
    ) {
        for name in names.keys() {
            self.set_count(name, join(self.count(name), other.count(name)));
        }
    }

    fn set_count(&mut self, name: &str, count: u64) {
        let counted = Arc::make_mut(self.counted.get_or_insert_default());
        let _ = if count == 0 { counted.remove(name) } else { counted.insert(name.into(), count) };
        self.counted.take_if(|counted| counted.is_empty());
    }

    /// Each resource that it has any of.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (Resource<'_>, u64)> {
        let counted = self.counted.iter().flat_map(|counted| counted.iter());
        let counted = counted.map(|(name, &count)| (Resource::Counted(name), count));
        let all = [(Resource::Cores, self.millicores), (Resource::Memory, self.memory_bytes)];
        all.into_iter().filter(|&(_, amount)| amount > 0).chain(counted)
    }

    /// Visits what [`Amounts::iter`] gives, in code that the compiler can flatten.
    #[inline]
    fn each<'a>(&'a self, mut visit: impl FnMut(Resource<'a>, u64)) {
        if self.millicores > 0 {
            visit(Resource::Cores, self.millicores);
        }
        if self.memory_bytes > 0 {
            visit(Resource::Memory, self.memory_bytes);
        }
        if let Some(counted) = &self.counted {
            counted.iter().for_each(|(name, &count)| visit(Resource::Counted(name), count));
        }
    }

    /// Whether it has nothing at all.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.millicores == 0 && self.memory_bytes == 0 && self.counted.is_none()
    }

    /// Whether `room` has at least this much of each.
    #[inline]
    pub fn fits_in(&self, room: &Self) -> bool {
        self.millicores <= room.millicores
            && self.memory_bytes <= room.memory_bytes
            && (self.counted.is_none() || self.iter().all(|(it, amount)| amount <= room.get(it)))
    }

    /// This and `more`.
    #[inline]
    #[must_use]
    pub fn plus(mut self, more: &Self) -> Self {
        self += more;
        self
    }

    /// What is left of each after `taken`, or none.
    #[inline]
    #[must_use]
    pub fn minus(mut self, taken: &Self) -> Self {
        self -= taken;
        self
    }

    /// What `change` makes of each resource that it has any of.
    #[inline]
    #[must_use]
    pub fn map(&self, mut change: impl FnMut(Resource<'_>, u64) -> u64) -> Self {
        let mut changed = Self::default();
        self.each(|resource, amount| changed.set(resource, change(resource, amount)));
        changed
    }

    /// The lesser amount of each.
    #[inline]
    #[must_use]
    pub fn capped_at(&self, cap: &Self) -> Self {
        self.beside(cap, u64::min)
    }

    /// The greater amount of each.
    #[inline]
    #[must_use]
    pub fn at_least(&self, floor: &Self) -> Self {
        let mut raised = self.clone();
        raised.take_in(floor, u64::max);
        raised
    }

    /// Only the resources that `other` has any of.
    #[inline]
    #[must_use]
    pub fn only(&self, other: &Self) -> Self {
        self.beside(other, |amount, theirs| if theirs > 0 { amount } else { 0 })
    }

    /// The resource of which this is the largest part in `whole`, and that part in units of
    /// [`WHOLE`]. A resource that `whole` lacks is left out.
    #[inline]
    pub fn dominant(&self, whole: &Self) -> Option<(Resource<'_>, u64)> {
        let mut largest = None;
        self.each(|resource, part| {
            let scaled = u128::from(part) * u128::from(WHOLE);
            let Some(share) = scaled.checked_div(whole.get(resource).into()) else { return };
            let share = share.try_into().unwrap_or(u64::MAX);
            if largest.is_none_or(|(_, most)| share >= most) {
                largest = Some((resource, share));
            }
        });
        largest
    }

    /// The part that [`Amounts::dominant`] gives, or 0. It is a whole number so that equal shares
    /// compare as equal.
    #[inline]
    pub fn dominant_share(&self, whole: &Self) -> u64 {
        self.dominant(whole).map_or(0, |(_, share)| share)
    }
}

impl AddAssign<&Self> for Amounts {
    #[inline]
    fn add_assign(&mut self, more: &Self) {
        self.take_in(more, u64::saturating_add);
    }
}

impl SubAssign<&Self> for Amounts {
    #[inline]
    fn sub_assign(&mut self, taken: &Self) {
        self.take_in(taken, u64::saturating_sub);
    }
}

impl<'a> FromIterator<(Resource<'a>, u64)> for Amounts {
    fn from_iter<I: IntoIterator<Item = (Resource<'a>, u64)>>(parts: I) -> Self {
        let mut amounts = Self::default();
        parts.into_iter().for_each(|(resource, amount)| amounts.set(resource, amount));
        amounts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_changes_alone_and_a_count_of_zero_is_no_count() {
        let gpu: Amounts = [(Resource::Counted("gpu"), 2)].into_iter().collect();
        let (plain, both) = (Amounts::new(1, 2), Amounts::new(1, 2).plus(&gpu));
        assert_eq!(both.clone().minus(&gpu), plain);
        assert_eq!(both.get(Resource::Counted("gpu")), 2);
        assert!(plain.fits_in(&both) && !both.fits_in(&plain) && both.only(&gpu) == gpu);
    }
}
