//! The settings file.

use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bobbin_protocol::Memory;
use serde::{Deserialize, Deserializer};

use crate::limits;
use crate::queue::{self, QueuePolicy};

/// What `--config` sets. Every key may be left out.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The name of the queue policy.
    pub policy: String,
    /// How long a node may be silent before it is lost.
    #[serde(deserialize_with = "parsed::<_, humantime::Duration, _>")]
    pub node_timeout: Duration,
    /// How many ended applications are kept.
    pub retained_applications: usize,
    /// The most that uploads may take on disk.
    #[serde(deserialize_with = "parsed::<_, Memory, _>")]
    pub upload_cap: Memory,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            policy: "fair".to_owned(),
            node_timeout: limits::NODE_TIMEOUT,
            retained_applications: limits::RETAINED_APPS,
            upload_cap: limits::UPLOAD_BYTES,
        }
    }
}

impl Config {
    /// Reads a settings file.
    pub fn load(path: &Path) -> Result<Self> {
        let read = || {
            let config: Self = toml::from_str(&std::fs::read_to_string(path)?)?;
            let (least, most) = (limits::LEAST_NODE_TIMEOUT, limits::MOST_RETAINED_APPS);
            ensure!(config.node_timeout >= least, "node_timeout must be at least {least:?}");
            let retained = config.retained_applications;
            ensure!((1..=most).contains(&retained), "retained_applications must be 1 to {most}");
            Ok(config)
        };
        read().with_context(|| format!("cannot use the settings in {}", path.display()))
    }

    /// The policy that it names, among `own` and then the built-in ones.
    pub(crate) fn choose(&self, own: Vec<Box<dyn QueuePolicy>>) -> Result<Box<dyn QueuePolicy>> {
        let known: Vec<_> = own.into_iter().chain(queue::built_in()).collect();
        let names = known.iter().map(|policy| policy.name()).collect::<Vec<_>>().join(", ");
        known.into_iter().find(|policy| policy.name() == self.policy).ok_or_else(|| {
            anyhow!("there is no queue policy `{}`: set `policy` to one of {names}", self.policy)
        })
    }
}

fn parsed<'de, D, Text, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    Text: FromStr<Err: Display> + Into<T>,
{
    let unquoted =
        |_| serde::de::Error::custom(r#"give it a unit and quotes, as in "10s" or "4g""#);
    let text = String::deserialize(deserializer).map_err(unquoted)?;
    text.parse::<Text>().map(Into::into).map_err(serde::de::Error::custom)
}
