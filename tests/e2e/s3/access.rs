//! Credentials and endpoints.

use bobbin_tests::{Cluster, Mode, Process, files_under};

use super::proxy::{Fate, Proxy};
use super::server::{KEY, SECRET, Server};

const READ: [&str; 2] = ["print", "s3://data/ready"];
const NO_KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", ""), ("AWS_SECRET_ACCESS_KEY", "")];

pub(super) fn mistakes_name_their_cure(server: &Server) {
    let elsewhere = Proxy::start(server.address, |_, _| Fate::Answer(301, String::new()));
    for (name, value, told) in [
        ("AWS_ACCESS_KEY_ID", "another", "check AWS_ACCESS_KEY_ID"),
        ("AWS_SECRET_ACCESS_KEY", "another", "check AWS_SECRET_ACCESS_KEY"),
        ("AWS_SECRET_ACCESS_KEY", "", "set both"),
        ("AWS_SESSION_TOKEN", "pasted\n", "line breaks"),
        ("AWS_ALLOW_HTTP", "", "AWS_ALLOW_HTTP=true"),
        ("AWS_ENDPOINT_URL_S3", &server.address.to_string(), "must be a URL"),
        ("AWS_ENDPOINT_URL", &elsewhere.url, "set AWS_REGION"),
        ("AWS_SKIP_SIGNATURE", "true", "AccessDenied"),
    ] {
        server.step_with(&READ, &[(name, value)]).failed_saying(&[READ[1], told]);
    }
    for step in ["print", "new"] {
        server.step(&[step, "s3://nowhere/a"]).failed_saying(&["s3://nowhere/a", "NoSuchBucket"]);
    }
    let https = format!("https://{}", server.tls_address);
    let tls = [("AWS_ENDPOINT_URL", &*https), ("AWS_ALLOW_HTTP", ""), ("AWS_CA_BUNDLE", "ca.pem")];
    assert_eq!(server.step_with(&READ, &tls).success(), "yes\n");
}

pub(super) fn an_instances_role_is_used_only_when_asked_for(server: &Server) {
    let metadata = Proxy::start(server.address, |line, _| {
        let keys = format!(
            r#"{{"AccessKeyId": "{KEY}", "SecretAccessKey": "{SECRET}", "Token": "",
                 "Expiration": "2999-01-01T00:00:00Z"}}"#
        );
        Fate::Answer(200, if line.contains("credentials/role") { keys } else { "role".into() })
    });
    let mut variables = [&NO_KEYS[..], &[("AWS_METADATA_ENDPOINT", &metadata.url)]].concat();
    server.step_with(&READ, &variables).failed_saying(&["no credentials", "AWS_ACCESS_KEY_ID"]);
    let unsigned = [&variables[..], &[("AWS_SKIP_SIGNATURE", "true")]].concat();
    server.step_with(&READ, &unsigned).failed_saying(&["AccessDenied"]);
    assert_eq!(metadata.seen(), [""; 0]);

    variables.push(("BOBBIN_S3_INSTANCE_CREDENTIALS", "true"));
    assert_eq!(server.step_with(&READ, &variables).success(), "yes\n");
    assert_eq!(metadata.seen().len(), 3);
}

pub(super) fn credentials_reach_tasks_and_show_nowhere(server: &Server, cluster: &Cluster) {
    let read = cluster.scenario(["store"].into_iter().chain(READ));
    assert_eq!(server.run(&read.clone().mode(Mode::Client)).success(), "yes\n");
    assert_eq!(server.run(&read.flag("--local-cluster=1")).success(), "yes\n");

    let gate = cluster.gate();
    let save = cluster.scenario(["store", "wide", "s3://data/shown", gate.arg(), "true"]);
    let job = Process::spawn(server.command(&save));
    let (task, app) = (gate.wait_for(2).remove(0), job.app());
    let shown = || {
        let commands = [&["status", &app][..], &["status", &app, "--json"], &["logs", &app]];
        let pages = ["/apps", "/ws/v1/cluster/apps"].map(|at| [at.into(), format!("{at}/{app}")]);
        let pages = pages.as_flattened().iter().map(|page| cluster.rm.get(page));
        let printed = commands.map(|args| cluster.app_master(args).success().to_owned());
        let daemons = cluster.nodes.iter().chain([&cluster.rm]).map(|it| it.process.stderr());
        String::from_iter(pages.chain(printed).chain(daemons))
    };
    let process = |file| std::fs::read_to_string(format!("/proc/{}/{file}", task.pid)).unwrap();
    assert!(process("environ").contains(SECRET) && !process("cmdline").contains(SECRET));
    assert!(!shown().contains(SECRET));
    gate.open();
    assert!(!job.finish().stderr.contains(SECRET) && !shown().contains(SECRET));

    // Logs and journals. The store's freed pages may still hold the submission.
    let (nodes, rm) = (cluster.nodes.iter().map(|node| &node.dir), &cluster.rm.dir);
    let holders =
        nodes.chain([rm]).flat_map(|dir| files_under(dir).into_iter().map(|it| dir.join(it)));
    for file in
        holders.filter(|file| file.metadata().is_ok_and(|it| it.len() < 1 << 20 && it.is_file()))
    {
        let holds =
            String::from_utf8_lossy(&std::fs::read(&file).unwrap_or_default()).contains(SECRET);
        assert!(!holds || file.extension().is_some_and(|it| it == "redb"), "{file:?}");
    }
}
