//! The checks that take the node out of service, and put it back. The table weighs their findings.

mod disk;
mod script;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use bobbin_protocol::Memory;
use clap::Args;
use tokio::time::sleep;

pub(crate) use self::disk::{Disk, check_disk};
pub(crate) use self::script::Script;
use crate::host::{HostHandle, Node};
use crate::limits::CHECK_DISK_EVERY;

#[derive(Args)]
pub(crate) struct HealthFlags {
    /// Take no containers while the disk of --dir has less than this free [default: 256m, or 5% of
    /// a small disk]
    #[arg(long, env = "BOBBIN_NM_MIN_FREE_DISK", value_name = "SIZE")]
    pub(crate) min_free_disk: Option<Memory>,
    /// A program to run now and then. While it fails, the node takes no containers
    #[arg(long, env = "BOBBIN_NM_HEALTH_SCRIPT", value_name = "FILE")]
    health_script: Option<PathBuf>,
    /// The pause between its runs
    #[arg(long, env = "BOBBIN_NM_HEALTH_INTERVAL", value_name = "TIME", default_value = "30s")]
    #[arg(value_parser = positive_time)]
    health_interval: Duration,
    /// How long one run may take before it is killed, and has failed
    #[arg(long, env = "BOBBIN_NM_HEALTH_TIMEOUT", value_name = "TIME", default_value = "30s")]
    #[arg(value_parser = positive_time)]
    health_timeout: Duration,
}

impl HealthFlags {
    pub(crate) fn script(&self) -> Result<Option<Script>> {
        let script = |path| Script::new(path, self.health_interval, self.health_timeout);
        self.health_script.as_deref().map(script).transpose()
    }
}

fn positive_time(text: &str) -> Result<Duration> {
    let time = humantime::parse_duration(text)?;
    ensure!(!time.is_zero(), "expected more than no time, such as 30s");
    Ok(time)
}

/// Makes the first findings, which a node must have before it joins, and sets the checks going.
pub(crate) async fn begin(script: Option<Script>, node: &Arc<Node>, host: &HostHandle) {
    check_disk(node, host).await;
    if let Some(script) = script {
        script.begin(host.clone());
    }
    let (node, host) = (node.clone(), host.clone());
    tokio::spawn(async move {
        loop {
            sleep(CHECK_DISK_EVERY).await;
            check_disk(&node, &host).await;
        }
    });
}
