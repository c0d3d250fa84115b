//! The tasks' side of the harness's `Gate`.

use std::path::Path;
use std::time::Duration;

/// Announces this task in the folder `gate`, and waits until the test opens it.
pub(crate) fn pass(gate: &str) {
    let name = format!("{}-{}", bobbin::task().partition(), std::process::id());
    std::fs::write(Path::new(gate).join(name), "").unwrap();
    wait_until_open(gate);
}

pub(crate) fn wait_until_open(gate: &str) {
    while !Path::new(gate).join("open").exists() {
        std::thread::sleep(Duration::from_millis(5));
    }
}
