//! The admin commands. Each gives the text to print.

use anyhow::Result;
use bobbin_protocol::messages::{NodeReport, NodeState};
use bobbin_protocol::{Dialer, Profile, RmClient};
use serde_json::{Value, json};

pub(crate) async fn nodes(profile: &Profile, json: bool) -> Result<String> {
    let dialer = Dialer::new(profile)?;
    let nodes = RmClient::connect(&dialer, profile).await?.nodes().await?;
    dialer.close().await;
    if json {
        return Ok(format!("{:#}\n", nodes.iter().map(node_json).collect::<Value>()));
    }
    let header = ["NAME", "STATE", "ADDRESS", "RACK", "CORES", "MEMORY", "CONTAINERS", ""];
    Ok(table([header.map(String::from)].into_iter().chain(nodes.iter().map(node_row)).collect()))
}

fn state_and_reason(node: &NodeReport) -> (&'static str, Option<&str>) {
    match &node.state {
        NodeState::Running => ("running", None),
        NodeState::Unavailable(reason) => ("unavailable", Some(reason)),
        NodeState::Lost => ("lost", None),
    }
}

fn node_json(node: &NodeReport) -> Value {
    let (state, reason) = state_and_reason(node);
    json!({
        "name": node.info.name,
        "state": state,
        "reason": reason,
        "address": node.info.address,
        "http": node.info.http,
        "rack": node.info.rack,
        "arch": node.info.arch,
        "cores": node.info.capacity.cores.0 as f64 / 1000.0,
        "memory_bytes": node.info.capacity.memory.0,
        "used_cores": node.used.cores.0 as f64 / 1000.0,
        "used_memory_bytes": node.used.memory.0,
        "containers": node.containers,
    })
}

fn node_row(node: &NodeReport) -> [String; 8] {
    let (state, reason) = state_and_reason(node);
    [
        node.info.name.to_string(),
        state.to_owned(),
        node.info.address.to_string(),
        node.info.rack.clone(),
        format!("{}/{}", node.used.cores, node.info.capacity.cores),
        format!("{}/{}", node.used.memory, node.info.capacity.memory),
        node.containers.to_string(),
        reason.unwrap_or_default().to_owned(),
    ]
}

fn table<const N: usize>(rows: Vec<[String; N]>) -> String {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}
