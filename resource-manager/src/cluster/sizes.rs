//! Between the protocol's sizes and the policies' amounts, and both in words.

use std::collections::BTreeMap;

use bobbin_protocol::{Cores, Memory, Resources};

use crate::queue::{Amounts, Resource};

/// So many of each countable resource.
pub(super) type Counts = BTreeMap<String, u32>;

pub(super) fn amounts(size: Resources) -> Amounts {
    Amounts::new(size.cores.0, size.memory.0)
}

pub(super) fn with_counts(size: Resources, counts: &Counts) -> Amounts {
    let mut all = amounts(size);
    counts.iter().for_each(|(name, &count)| all.set(Resource::Counted(name), count.into()));
    all
}

pub(super) fn resources(amounts: &Amounts) -> Resources {
    Resources::new(Cores(amounts.millicores), Memory(amounts.memory_bytes))
}

pub(super) fn counts(amounts: &Amounts) -> Counts {
    let counted = amounts.iter().filter_map(|(resource, count)| match resource {
        Resource::Counted(name) => Some((name.to_owned(), count.try_into().unwrap_or(u32::MAX))),
        Resource::Cores | Resource::Memory => None,
    });
    counted.collect()
}

pub(super) fn times(amounts: &Amounts, count: usize) -> Amounts {
    amounts.map(|_, each| each.saturating_mul(count as u64))
}

pub(super) fn describe(amounts: &Amounts) -> String {
    let counted = counts(amounts).into_iter().map(|(name, count)| format!("{count} {name}, "));
    format!("{}{}", counted.collect::<String>(), resources(amounts))
}

pub(super) fn describe_one(resource: Resource<'_>, amount: u64) -> String {
    match resource {
        Resource::Cores if amount == 1000 => "1 core".to_owned(),
        Resource::Cores => format!("{} cores", Cores(amount)),
        Resource::Memory => format!("{} of memory", Memory(amount)),
        Resource::Counted(name) => format!("{amount} {name}"),
    }
}
