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

/// What a container that is of use from `least` to `most` takes of `room`, which holds its least.
///
/// With fewer cores it takes memory in proportion, or it would strand the node's other cores and
/// count as having a share that it cannot use. A lack of memory costs it no cores.
pub(super) fn shrunk(least: &Amounts, most: &Amounts, room: &Amounts) -> Amounts {
    let mut size = most.capped_at(room);
    let (core, tenth) = (Cores::whole(1).0, Cores::MASTER.0);
    // A core that lacks only a master's tenth counts as whole, and any other fraction buys nothing.
    let whole = |cores: u64| cores.saturating_add(tenth) / core * core;
    if size.millicores.saturating_add(tenth) < most.millicores {
        size.millicores = size.millicores.min(whole(size.millicores)).max(least.millicores);
        let worth = |cores: u64| u128::from(cores.max(whole(cores)));
        let part = u128::from(most.memory_bytes) * worth(size.millicores) / worth(most.millicores);
        size.memory_bytes = size.memory_bytes.min(part as u64);
    }
    size.at_least(least)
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
