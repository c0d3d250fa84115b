//! Profiles and container contexts, which one release writes and another reads.

use std::path::Path;

use bobbin_protocol::{ContainerContext, Dialer, Error, HostNode, Profile};

use crate::samples::{SMALL, container, credential, node};

const PROFILE: &str = r#"format = 1
addresses = ["127.0.0.1:10"]
authority = "ca"

[credential]
certificate = "cert"
key = "key"
"#;

fn profile() -> Profile {
    Profile::new(vec!["127.0.0.1:10".into()], "ca".into(), credential())
}

fn load<T>(text: &str, read: fn(&Path) -> Result<T, Error>) -> Result<T, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    read(file.path())
}

#[test]
fn a_profile_keeps_its_text_and_may_gain_keys() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("admin.profile");
    profile().save(&path).unwrap();
    assert_eq!(std::fs::read_to_string(path).unwrap(), PROFILE);
    assert_eq!(load(&format!("newer = true\n{PROFILE}"), Profile::load).unwrap(), profile());
}

#[test]
fn a_context_of_the_first_format_is_read() {
    let host = HostNode::new(node().name, node().address, "/apps/a".into());
    let context = ContainerContext::new(container(), SMALL, profile(), Some(host));
    assert_eq!(load(include_str!("golden/context.toml"), ContainerContext::load).unwrap(), context);
}

#[test]
fn a_bad_profile_is_explained_without_showing_its_key() {
    for (text, says) in [
        (PROFILE.replace("format = 1", "format = 2"), "has format 2"),
        (PROFILE.replace("key = \"key\"", "key = \"secret"), "not a Bobbin profile"),
        (String::new(), "not a Bobbin profile"),
    ] {
        let error = load(&text, Profile::load).unwrap_err().to_string();
        assert!(error.contains(says) && !error.contains("secret"), "{error}");
    }
    let error = Dialer::new(&profile()).err().unwrap().to_string();
    assert!(error.contains("get a fresh copy of the profile"), "{error}");
}
