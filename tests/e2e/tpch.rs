//! TPC-H's tables and queries, against DuckDB. `TPCH_SCALE=1` gives them their usual size.

use bobbin_tests::{Cluster, Sandbox};

/// Writes customer, orders and lineitem into the working folder, in each of these formats.
pub(crate) fn generate(sandbox: &Sandbox, formats: &[&str]) {
    let scale = std::env::var("TPCH_SCALE").unwrap_or_else(|_| "0.002".to_owned());
    for format in formats {
        sandbox.shell(&format!("tpchgen-cli {format} -s {scale} -T customer,orders,lineitem"));
    }
}

/// What an example must print for these arguments.
pub(crate) fn duckdb(sandbox: &Sandbox, args: &[&str]) -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/tpch.py");
    sandbox.shell(&format!("python3 '{script}' {}", args.join(" ")))
}

#[test]
#[ignore = "needs DuckDB and tpchgen-cli on the PATH: pip install -r tests/requirements.txt"]
fn queries_1_and_3_give_duckdbs_answers_from_csv_and_from_parquet() {
    let cluster = Cluster::start(2);
    generate(&cluster, &["csv", "parquet"]);
    for ending in ["csv", "parquet"] {
        let [customer, orders, lineitem] =
            ["customer", "orders", "lineitem"].map(|table| format!("{table}.{ending}"));
        let queries =
            [(vec!["tpch-q1", &lineitem], 4), (vec!["tpch-q3", &customer, &orders, &lineitem], 10)];
        for (args, rows) in queries {
            let expected = duckdb(&cluster, &args);
            assert_eq!(expected.lines().count(), rows);
            assert_eq!(cluster.example(args).run().success(), expected, "from {ending}");
        }
    }
}

#[test]
#[ignore = "needs DuckDB and tpchgen-cli on the PATH: pip install -r tests/requirements.txt"]
fn lineitem_goes_through_every_format_and_duckdb_finds_the_same_rows_in_each() {
    let cluster = Cluster::start(2);
    generate(&cluster, &["parquet"]);
    let chain = ["lineitem.parquet", "lineitem.csv", "lineitem.jsonl.gz", "lineitem-2.parquet"];
    for step in chain.windows(2) {
        let said = cluster.example(["convert", step[0], step[1]]).run();
        let rows = said.success().trim().strip_prefix("rows ").unwrap();
        assert_eq!(duckdb(&cluster, &["differences", chain[0], step[1]]), format!("{rows} 0\n"));
    }
}
