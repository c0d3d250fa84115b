//! Quantities of processor and memory.

use std::fmt::{self, Display, Formatter};
use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::ParseError;

/// Processor time, in thousandths of a core. As text it is a decimal number of cores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cores(pub u64);

impl Cores {
    /// What a master asks for.
    pub const MASTER: Self = Self(100);

    /// That many whole cores.
    pub const fn whole(cores: u32) -> Self {
        Self(cores as u64 * 1000)
    }
}

impl FromStr for Cores {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let cores = text.parse::<f64>().ok().filter(|cores| (0.001..=1e6).contains(cores));
        cores.map(|cores| Self((cores * 1000.0).round() as u64)).ok_or_else(|| {
            ParseError::new(text, "a number of cores of at least 0.001, such as 4 or 0.5")
        })
    }
}

impl Display for Cores {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(&(self.0 as f64 / 1000.0).to_string())
    }
}

/// Memory, in bytes. As text it is a number and a binary unit: `512m`, `1.5g`, `2GiB`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Memory(pub u64);

const UNITS: [(&str, u32); 4] = [("t", 40), ("g", 30), ("m", 20), ("k", 10)];

impl Memory {
    /// That many mebibytes.
    pub const fn mib(mebibytes: u32) -> Self {
        Self((mebibytes as u64) << 20)
    }
}

impl FromStr for Memory {
    type Err = ParseError;

    /// A bare number is refused: YARN's users would mean mebibytes by it, and others bytes.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let lower = text.to_ascii_lowercase();
        let read = |&(unit, shift): &(&str, u32)| {
            let (number, rest) = lower.split_once(unit)?;
            let bytes = number.trim().parse::<f64>().ok()? * (1u64 << shift) as f64;
            let sound = ["", "b", "ib"].contains(&rest) && (1.0..1e18).contains(&bytes);
            sound.then_some(Self(bytes as u64))
        };
        let expected = "a size with a unit, such as 512m or 4g";
        UNITS.iter().find_map(read).ok_or_else(|| ParseError::new(text, expected))
    }
}

impl Display for Memory {
    /// Rounds to a tenth of the largest unit that fits.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match UNITS.iter().find(|(_, shift)| self.0 >> shift > 0) {
            Some((unit, shift)) => {
                let tenths = (self.0 as f64 * 10.0 / (1u64 << shift) as f64).round();
                f.pad(&format!("{}{unit}", tenths / 10.0))
            }
            None => f.pad(&self.0.to_string()),
        }
    }
}

/// The size of a container or of a node. Sums and differences saturate, since peers supply these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resources {
    /// Processor time: a weight, never a quota.
    pub cores: Cores,
    /// Memory.
    pub memory: Memory,
}

impl Resources {
    /// That much of each.
    pub const fn new(cores: Cores, memory: Memory) -> Self {
        Self { cores, memory }
    }

    /// Whether `room` has at least this much of each.
    #[inline]
    pub fn fits_in(self, room: Self) -> bool {
        self.cores <= room.cores && self.memory <= room.memory
    }

    /// The lesser amount of each.
    #[inline]
    pub fn capped_at(self, cap: Self) -> Self {
        self.each(cap, u64::min)
    }

    /// What is left of each after `taken`, or none.
    #[inline]
    pub fn saturating_sub(self, taken: Self) -> Self {
        self.each(taken, u64::saturating_sub)
    }

    #[inline]
    fn each(self, other: Self, op: fn(u64, u64) -> u64) -> Self {
        Self::new(Cores(op(self.cores.0, other.cores.0)), Memory(op(self.memory.0, other.memory.0)))
    }
}

impl Add for Resources {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        self.each(other, u64::saturating_add)
    }
}

impl AddAssign for Resources {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Resources {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Self::add)
    }
}

impl Display for Resources {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let plural = if self.cores == Cores::whole(1) { "" } else { "s" };
        write!(f, "{} core{plural} and {} of memory", self.cores, self.memory)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_in_binary_units() {
        for (text, mib) in [("512m", 512), ("1.5G", 1536), ("2GiB", 2048), ("1 gb", 1024)] {
            assert_eq!(text.parse(), Ok(Memory::mib(mib)), "{text}");
        }
        for text in ["512", "g", "-1g", "0m", "nang", "1gx", "1e30t"] {
            assert!(text.parse::<Memory>().is_err(), "{text}");
        }
    }

    #[test]
    fn cores_are_counted_in_thousandths() {
        assert_eq!("0.1".parse(), Ok(Cores::MASTER));
        for text in ["0", "-1", "NaN", "inf", "two"] {
            assert!(text.parse::<Cores>().is_err(), "{text}");
        }
        let size = Resources::new(Cores(900), Memory::mib(1536));
        assert_eq!(size.to_string(), "0.9 cores and 1.5g of memory");
    }
}
