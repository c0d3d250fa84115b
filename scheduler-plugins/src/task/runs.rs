//! A set of task numbers, as runs of consecutive ones. A stage's tasks are mostly added and taken in
//! order, so a million of them cost what one does.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default)]
pub(super) struct Runs {
    /// Each run's first number, by its last.
    firsts: BTreeMap<u32, u32>,
    len: usize,
}

impl Runs {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// From the least.
    pub(super) fn iter(&self) -> impl Iterator<Item = u32> {
        self.firsts.iter().flat_map(|(&last, &first)| first..=last)
    }

    pub(super) fn contains(&self, number: u32) -> bool {
        self.firsts.range(number..).next().is_some_and(|(_, &first)| first <= number)
    }

    /// Adds a number that it does not have.
    pub(super) fn insert(&mut self, number: u32) {
        let before = number.checked_sub(1).and_then(|last| self.firsts.remove(&last));
        self.firsts.insert(number, before.unwrap_or(number));
        self.len += 1;
    }

    pub(super) fn remove(&mut self, number: u32) {
        let Some((&last, first)) = self.firsts.range_mut(number..).next() else { return };
        let start = *first;
        if start > number {
            return;
        }
        if number < last {
            *first = number + 1;
        } else {
            self.firsts.remove(&last);
        }
        if start < number {
            self.firsts.insert(number - 1, start);
        }
        self.len -= 1;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_behaves_as_a_set() {
        let (mut runs, mut set, mut dice) = (Runs::default(), BTreeSet::new(), 1u32);
        for _ in 0..2000 {
            dice = dice.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            let number = (dice >> 28).wrapping_sub(4);
            assert_eq!(runs.contains(number), set.remove(&number));
            runs.remove(number);
            if dice & 3 << 20 != 0 {
                runs.insert(number);
                set.insert(number);
            }
            assert!(runs.len() == set.len() && runs.iter().eq(set.iter().copied()));
        }
    }
}
