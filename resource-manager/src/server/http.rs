//! The HTTP side: `/metrics`, for Prometheus.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use metrics::{counter, describe_counter, describe_gauge, gauge};
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::net::TcpListener;

use super::Services;
use crate::cluster::Census;

pub(super) async fn serve(listener: TcpListener, services: Arc<Services>) -> Result<()> {
    let routes = Router::new().route("/metrics", get(scrape)).with_state(services);
    axum::serve(listener, routes).await.context("the HTTP server failed")
}

/// The figures are taken at each scrape, so that keeping them costs a job nothing.
async fn scrape(State(services): State<Arc<Services>>) -> Result<impl IntoResponse, StatusCode> {
    let census = services.host.census().await.ok_or(StatusCode::SERVICE_UNAVAILABLE)?;
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || record(&census, services.blobs.bytes()));
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], recorder.handle().render()))
}

fn record(census: &Census, upload_bytes: u64) {
    let by_state = |name: &'static str, help: &'static str, values: &[(&'static str, f64)]| {
        describe_gauge!(name, help);
        for &(state, value) in values {
            gauge!(name, "state" => state).set(value);
        }
    };
    let Census { capacity, used, totals, .. } = census;
    by_state(
        "bobbin_nodes",
        "Nodes that the resource manager lists.",
        &[
            ("running", census.running_nodes as f64),
            ("unavailable", census.unavailable_nodes as f64),
            ("lost", census.lost_nodes as f64),
        ],
    );
    by_state(
        "bobbin_applications",
        "Live applications.",
        &[("accepted", census.accepted_apps as f64), ("running", census.running_apps as f64)],
    );
    by_state(
        "bobbin_containers",
        "Containers that wait for room, and that hold it.",
        &[("waiting", census.waiting_containers as f64), ("running", census.containers as f64)],
    );
    let free = capacity.saturating_sub(*used);
    by_state(
        "bobbin_cores",
        "The cores of the nodes that are not lost.",
        &[("used", used.cores.0 as f64 / 1000.0), ("free", free.cores.0 as f64 / 1000.0)],
    );
    by_state(
        "bobbin_memory_bytes",
        "The memory of the nodes that are not lost.",
        &[("used", used.memory.0 as f64), ("free", free.memory.0 as f64)],
    );
    describe_gauge!("bobbin_upload_bytes", "What uploads take on the resource manager's disk.");
    gauge!("bobbin_upload_bytes").set(upload_bytes as f64);

    describe_counter!("bobbin_applications_submitted_total", "Applications accepted.");
    counter!("bobbin_applications_submitted_total").absolute(totals.submitted);
    describe_counter!("bobbin_containers_granted_total", "Containers placed, masters included.");
    counter!("bobbin_containers_granted_total").absolute(totals.granted);
    describe_counter!("bobbin_containers_preempted_total", "Containers killed after a warning.");
    counter!("bobbin_containers_preempted_total").absolute(totals.preempted);
    describe_counter!("bobbin_applications_ended_total", "Applications that have ended.");
    for (state, count) in
        [("succeeded", totals.succeeded), ("failed", totals.failed), ("killed", totals.killed)]
    {
        counter!("bobbin_applications_ended_total", "state" => state).absolute(count);
    }
}
