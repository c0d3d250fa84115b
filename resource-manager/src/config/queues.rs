//! The queues of the settings file.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::Quota;
use crate::limits::{LABEL_BYTES, QUEUE_DEPTH, QUEUES};

/// One `[queues.NAME]` table. docs/queues.md says what each key means.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct QueueSettings {
    pub(crate) weight: f64,
    pub(crate) priority: i32,
    pub(crate) guarantee: Quota,
    pub(crate) cap: Quota,
    pub(crate) user_cap: Quota,
    pub(crate) max_applications: Option<usize>,
    pub(crate) max_running: Option<usize>,
    pub(crate) max_running_per_user: Option<usize>,
    pub(crate) submitters: Option<Vec<String>>,
    pub(crate) policy: Option<String>,
    pub(crate) master_share: Option<f64>,
    pub(crate) preemptable: bool,
}

impl Default for QueueSettings {
    fn default() -> Self {
        Self {
            weight: 1.0,
            priority: 0,
            guarantee: Quota::default(),
            cap: Quota::default(),
            user_cap: Quota::default(),
            max_applications: None,
            max_running: None,
            max_running_per_user: None,
            submitters: None,
            policy: None,
            master_share: None,
            preemptable: true,
        }
    }
}

/// The name of the queue above. The root's name is empty.
pub(crate) fn parent_name(name: &str) -> &str {
    name.rsplit_once('/').map_or("", |(parent, _)| parent)
}

/// Whether `name` is the queue `above` or lies beneath it.
pub(crate) fn is_within(name: &str, above: &str) -> bool {
    let rest = name.strip_prefix(above);
    above.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub(super) fn check_master_share(share: f64) -> Result<()> {
    ensure!(share > 0.0 && share <= 1.0, "master_share must be above 0 and at most 1");
    Ok(())
}

pub(super) fn check_tree(queues: &BTreeMap<String, QueueSettings>) -> Result<()> {
    ensure!(queues.len() <= QUEUES, "there may be at most {QUEUES} queues");
    // Each guarantee counts against the nearest queue above that states one, or the cluster.
    let mut promised: BTreeMap<&str, Vec<&Quota>> = BTreeMap::new();
    for (name, queue) in queues {
        check_queue(name, queue).with_context(|| format!("queue `{name}`"))?;
        let mut above = parent_name(name);
        while !above.is_empty() {
            if let Some(it) = queues.get(above) {
                if let Some(resource) = it.cap.passed_by(&[&queue.guarantee]) {
                    bail!("queue `{name}` is guaranteed more {resource} than the cap of `{above}`");
                }
                if it.guarantee != Quota::default() {
                    break;
                }
            }
            above = parent_name(above);
        }
        promised.entry(above).or_default().push(&queue.guarantee);
    }
    let unstated = Quota::default();
    for (above, parts) in promised {
        let (whole, what) = match queues.get(above) {
            Some(queue) => (&queue.guarantee, format!("that of `{above}`, which they are in")),
            None => (&unstated, "100%".to_owned()),
        };
        if let Some(resource) = whole.passed_by(&parts) {
            bail!("the queues' guarantees of {resource} come to more than {what}: lower one");
        }
    }
    Ok(())
}

fn check_queue(name: &str, queue: &QueueSettings) -> Result<()> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    ensure!(
        name.len() <= LABEL_BYTES
            && name.split('/').count() <= QUEUE_DEPTH
            && name.split('/').all(|part| !part.is_empty() && part.chars().all(plain)),
        "a name is up to {QUEUE_DEPTH} words of letters, digits, `-` and `_`, joined by `/`"
    );
    ensure!((0.001..=1e6).contains(&queue.weight), "weight must be from 0.001 to 1000000");
    queue.master_share.map_or(Ok(()), check_master_share)?;
    if let Some(resource) = queue.cap.passed_by(&[&queue.guarantee]) {
        bail!("its guarantee of {resource} is above its cap");
    }
    Ok(())
}
