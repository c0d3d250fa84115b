//! Another framework's cluster, as one application.

use bobbin_tests::Cluster;

#[test]
#[ignore = "needs Dask on the PATH: pip install -r examples/dask/requirements.txt"]
fn a_dask_cluster_runs_from_its_spec_and_computes_on_both_workers() {
    let cluster = Cluster::start(2);
    let spec = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/dask/cluster.toml");
    assert_eq!(
        cluster.app_master(&["run", "--spec", spec]).success(),
        "17984 primes below 200000, counted by worker-0 and worker-1\n"
    );
    cluster.assert_clean();
}
