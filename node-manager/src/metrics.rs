//! The node's metrics, and the HTTP server that shows them to Prometheus.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::header;
use axum::routing::get;
use metrics::{Counter, Gauge, counter, describe_counter, describe_gauge, gauge};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tokio::net::TcpListener;

pub(crate) static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::register);

pub(crate) struct Metrics {
    pub(crate) served_bytes: Counter,
    pub(crate) cache_downloads: Counter,
    pub(crate) cache_hits: Counter,
    pub(crate) cache_bytes: Gauge,
    pub(crate) archives_unpacked: Counter,
    pub(crate) containers: Gauge,
    pub(crate) containers_launched: Counter,
    pub(crate) containers_over_limit: Counter,
    pub(crate) healthy: Gauge,
    page: PrometheusHandle,
}

impl Metrics {
    fn register() -> Self {
        let count = |name: &'static str, help: &'static str| {
            describe_counter!(name, help);
            counter!(name)
        };
        let level = |name: &'static str, help: &'static str| {
            describe_gauge!(name, help);
            gauge!(name)
        };
        let recorder = PrometheusBuilder::new().build_recorder();
        metrics::with_local_recorder(&recorder, || Self {
            served_bytes: count(
                "bobbin_node_served_bytes_total",
                "Bytes of applications' files sent to their containers.",
            ),
            cache_downloads: count(
                "bobbin_node_cache_downloads_total",
                "Files downloaded into the cache.",
            ),
            cache_hits: count("bobbin_node_cache_hits_total", "Files that the cache already had."),
            cache_bytes: level("bobbin_node_cache_bytes", "What the cache takes on disk."),
            archives_unpacked: count(
                "bobbin_node_archives_unpacked_total",
                "Archives that were unpacked.",
            ),
            containers: level("bobbin_node_containers", "Containers that are starting or running."),
            containers_launched: count(
                "bobbin_node_containers_launched_total",
                "Containers that the node was told to start.",
            ),
            containers_over_limit: count(
                "bobbin_node_containers_over_limit_total",
                "Containers killed for passing a limit.",
            ),
            healthy: level("bobbin_node_healthy", "1, or 0 while the node is out of service."),
            page: recorder.handle(),
        })
    }
}

pub(crate) async fn serve(listener: TcpListener) -> Result<()> {
    let scrape =
        async || ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], METRICS.page.render());
    let routes = Router::new().route("/metrics", get(scrape));
    axum::serve(listener, routes).await.context("the HTTP server failed")
}
