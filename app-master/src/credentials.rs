//! What a job is told of S3.

use std::collections::BTreeMap;

/// These name files and services of the submitter's machine, which a node does not have.
const LOCAL: [&str; 5] = [
    "AWS_CONFIG_FILE",
    "AWS_CONTAINER_",
    "AWS_PROFILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
];

/// Adds to a job's `env` those of the submitter's variables that are about S3 and are not set there.
pub(crate) fn forward(
    env: &mut BTreeMap<String, String>,
    submitter: impl Iterator<Item = (String, String)>,
) {
    let has_own_key = env.contains_key("AWS_ACCESS_KEY_ID");
    for (name, mut value) in submitter {
        let is_wanted = name.starts_with("AWS_") || name == "BOBBIN_S3_INSTANCE_CREDENTIALS";
        if !is_wanted || LOCAL.iter().any(|local| name.starts_with(local)) {
            continue;
        }
        // They belong to the key that was overridden. Left out, a client-mode driver would
        // inherit them.
        if has_own_key && matches!(&*name, "AWS_SECRET_ACCESS_KEY" | "AWS_SESSION_TOKEN") {
            value.clear();
        }
        env.entry(name).or_insert(value);
    }
}

#[test]
fn a_flag_wins_and_another_key_does_not_get_the_submitters_token() {
    let pairs = |text: &'static str| {
        let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        pairs.map(|(name, value)| (name.to_owned(), value.to_owned()))
    };
    let submitter = "AWS_ACCESS_KEY_ID=a AWS_SESSION_TOKEN=t AWS_REGION=r AWS_PROFILE=p HOME=h";
    for (flags, all) in [
        ("AWS_REGION=s", "AWS_ACCESS_KEY_ID=a AWS_SESSION_TOKEN=t AWS_REGION=s"),
        ("AWS_ACCESS_KEY_ID=b", "AWS_ACCESS_KEY_ID=b AWS_SESSION_TOKEN= AWS_REGION=r"),
    ] {
        let mut env = pairs(flags).collect();
        forward(&mut env, pairs(submitter));
        assert_eq!(env, pairs(all).collect());
    }
}
