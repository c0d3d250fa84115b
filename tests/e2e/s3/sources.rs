//! Which objects a URL stands for.

use bobbin_tests::Cluster;

use super::proxy::{Fate, Proxy};
use super::server::Server;

pub(super) fn are_listed_as_on_a_disk(server: &Server) {
    for (key, text) in [
        ("in/", ""),
        ("in/_SUCCESS", "hidden"),
        ("in/.cache/a.txt", "hidden"),
        ("in/a.txt", "a"),
        ("in/b%2Cc.txt", "comma"),
        ("in/blank.txt", ""),
        ("in/k%3D%C3%A9%20%2541%2B/x.log", "odd"),
        ("in/part-100000", "last"),
        ("in/part-99999", "nines"),
        ("in/void/", ""),
        ("inner.txt", "beside"),
    ] {
        server.put(key, text);
    }
    for (url, lines) in [
        ("s3://data/in", "a comma odd nines last"),
        ("s3a://data/in/", "a comma odd nines last"),
        ("s3://data/in/*.txt", "a comma"),
        ("s3://data/i?/k=*", "odd"),
        ("s3://data/in/k=é %41+/x.log", "odd"),
        ("s3://data/in/b,c.txt", "comma"),
        ("s3://data/inner.txt,s3://data/in/a.txt", "beside a"),
        ("s3://data/{in/a,inner,none}.txt", "a beside"),
        ("s3://data/in/_*", "hidden"),
        ("s3://data/in/.cache", "hidden"),
    ] {
        assert_eq!(server.step(&["print", url]).success().trim_end(), lines, "{url}");
    }
    let names = server.step(&["names", "s3://data/in/{b*,v*}"]);
    assert_eq!(names.success(), "s3://data/in/b,c.txt|s3://data/in/blank.txt\n");
    server.step(&["print", "s3://data/i"]).failed_saying(&["s3://data/i", "no object is there"]);
    server.step(&["print", "s3://data/in/*.csv"]).failed_saying(&["no object matches"]);
}

pub(super) fn may_be_more_than_a_page(server: &Server, cluster: &Cluster) {
    server.put("many/part-[00000-01009]", "x");
    let proxy = Proxy::start(server.address, |_, _| Fate::Pass);
    let print = cluster.scenario(["store", "names", "s3://data/many/part-*"]);
    let printed = server.run(&print.flag(format!("--env=AWS_ENDPOINT_URL={}", proxy.url)));
    let urls = (0..1010).map(|n| format!("s3://data/many/part-{n:05}"));
    assert!(printed.success().trim().split('|').eq(urls));
    let seen = proxy.seen();
    let count = |text: &str| seen.iter().filter(|head| head.contains(text)).count();
    assert_eq!((count("prefix=many%2Fpart- "), count("if-match: ")), (2, 1010));
    assert!(seen.len() < 1020, "{} requests", seen.len());

    server.step(&["numbers", "s3://data/many", "1", "1"]).success();
    assert_eq!(server.names("many"), ["_SUCCESS", "part-00000"]);
}
