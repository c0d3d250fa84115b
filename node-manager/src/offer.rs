//! The flags that say what a node has beside cores and memory, and whom it is kept for.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use clap::Args;

use crate::limits::GPUS;
use crate::table::GPU;

/// Names the GPUs that a process may use.
pub(crate) const VISIBLE_GPUS: &str = "CUDA_VISIBLE_DEVICES";
/// Says which GPU each index means.
pub(crate) const GPU_ORDER: &str = "CUDA_DEVICE_ORDER";

#[derive(Args)]
pub(crate) struct OfferFlags {
    /// A label that applications can --require (repeatable)
    #[arg(long, env = "BOBBIN_NM_LABEL", value_name = "K=V", value_delimiter = ',')]
    #[arg(value_parser = |text: &str| pair::<String>(text).ok_or("expected K=V, such as disk=ssd"))]
    label: Vec<(String, String)>,
    /// So many of a countable resource to offer, such as gpu=2 (repeatable)
    #[arg(long, env = "BOBBIN_NM_RESOURCE", value_name = "NAME=N", value_delimiter = ',')]
    #[arg(value_parser = |text: &str| pair::<u32>(text).ok_or("expected NAME=N, such as gpu=2"))]
    resource: Vec<(String, u32)>,
    /// Run only containers of these queues, and of those beneath them
    #[arg(long, env = "BOBBIN_NM_ONLY_QUEUES", value_name = "QUEUE,...", value_delimiter = ',')]
    only_queues: Vec<String>,
    /// Run only containers that take one of these countable resources
    #[arg(long, env = "BOBBIN_NM_ONLY_FOR", value_name = "NAME,...", value_delimiter = ',')]
    only_for: Vec<String>,
}

/// The flags, once they are known to agree.
pub(crate) struct Offer {
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) counted: BTreeMap<String, u32>,
    pub(crate) only_queues: Vec<String>,
    pub(crate) only_for: Vec<String>,
    pub(crate) gpus: Vec<String>,
}

impl OfferFlags {
    pub(crate) fn check(&self) -> Result<Offer> {
        let labels = once_each("--label", &self.label)?;
        for (key, source) in [("node", "--name"), ("rack", "--rack"), ("arch", "the machine")] {
            let built_in = labels.contains_key(key);
            ensure!(!built_in, "every node has the label `{key}` from {source}: drop that --label");
        }
        let mut counted = once_each("--resource", &self.resource)?;
        counted.retain(|_, count| *count > 0);
        if let Some(name) = self.only_for.iter().find(|name| !counted.contains_key(*name)) {
            bail!("with --only-for `{name}` the node would run nothing: add --resource {name}=N");
        }
        let visible = std::env::var(VISIBLE_GPUS).ok();
        let gpus = gpus(counted.get(GPU).copied().unwrap_or(0), visible.as_deref())?;
        let (only_queues, only_for) = (self.only_queues.clone(), self.only_for.clone());
        Ok(Offer { labels, counted, only_queues, only_for, gpus })
    }
}

fn pair<T: FromStr>(text: &str) -> Option<(String, T)> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty())?;
    Some((key.to_owned(), value.parse().ok()?))
}

fn once_each<T: Clone>(flag: &str, pairs: &[(String, T)]) -> Result<BTreeMap<String, T>> {
    let mut all = BTreeMap::new();
    for (key, value) in pairs {
        let is_new = all.insert(key.clone(), value.clone()).is_none();
        ensure!(is_new, "{flag} names `{key}` twice: give it one value");
    }
    Ok(all)
}

/// The first `count` of the GPUs that are `visible` to the NM, or of all.
fn gpus(count: u32, visible: Option<&str>) -> Result<Vec<String>> {
    ensure!(count <= GPUS, "a node may offer {GPUS} GPUs at most: lower --resource {GPU}={count}");
    let Some(visible) = visible else { return Ok((0..count).map(|it| it.to_string()).collect()) };
    // CUDA reads no further than an index that is not valid, such as the usual -1.
    let listed =
        visible.split(',').map(str::trim).take_while(|it| it.starts_with(char::is_alphanumeric));
    let gpus: Vec<_> = listed.take(count as usize).map(String::from).collect();
    ensure!(
        gpus.iter().collect::<BTreeSet<_>>().len() == count as usize,
        "{VISIBLE_GPUS}={visible} does not name {count} different GPUs: lower --resource \
         {GPU}={count}, or change or unset the variable"
    );
    Ok(gpus)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_offers_the_first_of_the_gpus_that_it_may_see() {
        let check = |count, visible| gpus(count, visible).ok().map(|gpus| gpus.join(" "));
        assert_eq!(check(3, None).unwrap(), "0 1 2");
        assert_eq!(check(2, Some("5, GPU-8932f937,0")).unwrap(), "5 GPU-8932f937");
        assert_eq!(check(0, Some("")).unwrap(), "");
        for too_few in ["", "3", "3,3", "3,-1,4", "3,,4"] {
            assert_eq!(check(2, Some(too_few)), None, "{too_few}");
        }
        assert_eq!(check(u32::MAX, None), None);
    }
}
