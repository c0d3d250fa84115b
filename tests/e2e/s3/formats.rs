//! Other programs' tables go through a bucket. DuckDB can't reach one, so it reads copies.

use bobbin_tests::{Cluster, files_under};

use super::server::Server;
use crate::tpch::{duckdb, generate};

const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../app-master/rdd/tests/parquet_peers");

pub(super) fn tpch_gives_duckdbs_answers(server: &Server, cluster: &Cluster) {
    generate(cluster, &["csv", "parquet"]);
    for ending in ["csv", "parquet"] {
        let files = ["customer", "orders", "lineitem"].map(|table| format!("{table}.{ending}"));
        files.iter().for_each(|file| server.upload(file));
        for (query, files) in [("tpch-q1", &files[2..]), ("tpch-q3", &files)] {
            let urls: Vec<_> = files.iter().map(|file| format!("s3://data/{file}")).collect();
            let job = cluster.example([query].into_iter().chain(urls.iter().map(String::as_str)));
            assert_eq!(server.run(&job).success(), duckdb(cluster, &[query, &files.join(" ")]));
        }
    }
    let chain = ["lineitem.parquet", "lineitem-2.csv", "lineitem.jsonl", "lineitem-2.parquet"];
    for step in chain.windows(2) {
        let [from, to] = [step[0], step[1]].map(|name| format!("s3://data/{name}"));
        let said = server.run(&cluster.example(["convert", &from, &to]));
        let rows = said.success().trim().strip_prefix("rows ").unwrap();
        server.download(step[1]);
        let found = duckdb(cluster, &["differences", chain[0], step[1]]);
        assert_eq!(found, format!("{rows} 0\n"));
    }
}

/// The samples have nulls, dates, timestamps, decimals, lists, maps and structs.
pub(super) fn every_type_is_read_and_saved(server: &Server, cluster: &Cluster) {
    cluster.shell(&format!(
        "mkdir peers; python3 '{PEERS}/peers.py' write peers; cp -r '{PEERS}/spark' peers"
    ));
    for file in files_under(&cluster.path("peers")) {
        server.upload(&format!("peers/{}", file.display()));
    }
    for (from, to, codec) in [
        ("same/duckdb-zstd", "snappy", "snappy"),
        ("same/pyarrow-snappy", "zstd", "zstd"),
        ("same/pyarrow-by-city", "a", "snappy"),
        ("spark/snappy-int96", "b", "snappy"),
        ("spark/zstd-micros", "c", "zstd"),
    ] {
        let [from, to] = [format!("s3://data/peers/{from}"), format!("s3://data/copies/{to}")];
        server.step(&["samples", &from, &to, codec]).success();
    }
    server.download("copies");
    cluster.shell(&format!("python3 '{PEERS}/peers.py' read copies"));
}
