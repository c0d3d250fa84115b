//! Reports as text for people and as JSON for programs.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bobbin_protocol::Resources;
use bobbin_protocol::messages::{AppReport, ContainerReport, ContainerState};
use serde_json::{Value, json};

use crate::{attach, progress};

/// The last second that RFC 3339 can write.
const LAST_SECOND: u64 = 253_402_300_799;

pub(crate) fn list(apps: &[AppReport]) -> String {
    let header = ["ID", "STATE", "USER", "QUEUE", "SUBMITTED", "TIME", "NAME"].map(String::from);
    let rows = apps.iter().map(|app| {
        [
            app.id.to_string(),
            app.state.to_string(),
            app.user.clone(),
            app.queue.clone(),
            date(app.submitted_at),
            age(app),
            app.name.clone(),
        ]
    });
    table([header].into_iter().chain(rows).collect())
}

pub(crate) fn status(app: &AppReport) -> String {
    let master = app.master.as_ref().filter(|_| !app.client_mode);
    let facts = [
        ("id", Some(app.id.to_string())),
        ("name", Some(app.name.clone())),
        ("user", Some(app.user.clone())),
        ("queue", Some(app.queue.clone())),
        ("deploy mode", Some(deploy_mode(app).to_owned())),
        ("state", Some(app.state.to_string())),
        ("exit code", app.exit_code.map(|code| code.to_string())),
        ("master's node", master.map(|master| master.node.to_string())),
        ("submitted", Some(date(app.submitted_at))),
        ("time", Some(age(app))),
        ("holds", (!app.state.is_final()).then(|| app.allocated.to_string())),
    ];
    let facts = facts.into_iter().filter_map(|(name, value)| Some([name.to_owned(), value?]));
    let mut parts = vec![table(facts.collect())];

    if !app.diagnostics.is_empty() {
        parts.push(format!("{}\n", app.diagnostics.trim_end()));
    }
    parts.extend(attach::last_error(app).map(|words| words + "\n"));
    parts.push(app.progress.activities.iter().map(|it| progress::describe(it) + "\n").collect());
    let containers = master.into_iter().chain(&app.containers).map(|container| {
        [
            container.id.to_string(),
            container.node.to_string(),
            container.resources.cores.to_string(),
            container.resources.memory.to_string(),
            match &container.state {
                ContainerState::Starting => "starting".to_owned(),
                ContainerState::Running { pid } => format!("running as pid {pid}"),
                ContainerState::Ended(exit) => exit.to_string(),
            },
        ]
    });
    parts.push(headed(["CONTAINER", "NODE", "CORES", "MEMORY", "STATE"], containers));
    let counters = app.progress.counters.iter().map(|(name, n)| [name.clone(), n.to_string()]);
    parts.push(headed(["COUNTER", "VALUE"], counters));
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

pub(crate) fn list_json(apps: &[AppReport]) -> String {
    format!("{:#}\n", apps.iter().map(app_json).collect::<Value>())
}

pub(crate) fn status_json(app: &AppReport) -> String {
    let mut value = app_json(app);
    value["containers"] = app.containers.iter().map(container_json).collect();
    format!("{value:#}\n")
}

// The wire types' own serde form suits postcard and is frozen, so the JSON is spelled out here.
fn app_json(app: &AppReport) -> Value {
    let activities = app.progress.activities.iter().map(|activity| {
        json!({
            "label": activity.label,
            "done": activity.done,
            "running": activity.running,
            "total": activity.total,
            "seconds": activity.elapsed.as_secs_f64(),
        })
    });
    json!({
        "id": app.id.to_string(),
        "name": app.name,
        "user": app.user,
        "queue": app.queue,
        "deploy_mode": deploy_mode(app),
        "state": app.state.to_string(),
        "diagnostics": app.diagnostics,
        "exit_code": app.exit_code,
        "submitted_at_ms": app.submitted_at,
        "started_at_ms": app.started_at,
        "finished_at_ms": app.finished_at,
        "master": app.master.as_ref().filter(|_| !app.client_mode).map(container_json),
        "allocated": resources_json(app.allocated),
        "activities": activities.collect::<Value>(),
        "counters": app.progress.counters,
    })
}

fn container_json(container: &ContainerReport) -> Value {
    let (state, pid, exit) = match &container.state {
        ContainerState::Starting => ("starting", None, None),
        ContainerState::Running { pid } => ("running", Some(pid), None),
        ContainerState::Ended(exit) => ("ended", None, Some(exit.to_string())),
    };
    json!({
        "id": container.id.to_string(),
        "node": container.node.as_str(),
        "resources": resources_json(container.resources),
        "state": state,
        "pid": pid,
        "exit": exit,
    })
}

fn resources_json(resources: Resources) -> Value {
    json!({ "cores": resources.cores.0 as f64 / 1000.0, "memory_bytes": resources.memory.0 })
}

fn deploy_mode(app: &AppReport) -> &'static str {
    if app.client_mode { "client" } else { "cluster" }
}

fn date(unix_ms: u64) -> String {
    let time = UNIX_EPOCH + Duration::from_secs((unix_ms / 1000).min(LAST_SECOND));
    humantime::format_rfc3339_seconds(time).to_string()
}

/// The time from its submission to its end, or to now.
fn age(app: &AppReport) -> String {
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let end = app.finished_at.map_or_else(now, Duration::from_millis);
    match end.saturating_sub(Duration::from_millis(app.submitted_at)) {
        age if age.as_secs() < 60 => format!("{:.1}s", age.as_secs_f64()),
        age => humantime::format_duration(Duration::from_secs(age.as_secs())).to_string(),
    }
}

/// A table with a header, or nothing if it has no rows.
fn headed<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [header.map(String::from)].into_iter().chain(rows).collect();
    if rows.len() == 1 { String::new() } else { table(rows) }
}

/// Aligns the columns. Cells hold other users' words, so control characters are blanked.
fn table<const N: usize>(rows: Vec<[String; N]>) -> String {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| {
            cell.replace(char::is_control, " ") + &" ".repeat(width + 2 - cell.chars().count())
        });
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
