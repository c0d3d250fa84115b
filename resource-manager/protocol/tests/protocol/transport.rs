//! Connections and frames, between two ends that the test holds.

use std::net::UdpSocket;

use bobbin_protocol::{
    Authority, Connection, Dialer, Error, Listener, Profile, Receiver, RmClient, Role, Sender,
};

use crate::samples::container;

/// A cluster's authority, and a listener with its RM's certificate.
fn cluster() -> (Authority, Listener) {
    let authority = Authority::generate().unwrap();
    let identity = authority.profile(&Role::ResourceManager, Vec::new()).unwrap();
    let listener = Listener::bind(([127, 0, 0, 1], 0).into(), &identity).unwrap();
    (authority, listener)
}

/// What the dialling end and the listening end each make of a handshake.
async fn meet(
    profile: &Profile,
    listener: &Listener,
) -> (Result<Connection, Error>, Result<Connection, Error>) {
    let dialer = Dialer::new(profile).unwrap();
    let accept = async { listener.accept().await.unwrap().handshake().await };
    tokio::join!(dialer.dial(listener.address(), Role::ResourceManager), accept)
}

/// The two ends of one direction of a stream, on which the frame `true` has been sent, and the
/// connection, which would close with the sender if nothing else held it.
async fn stream() -> (Sender, Receiver, Connection) {
    let (authority, listener) = cluster();
    let (near, far) = meet(&authority.profile(&Role::Admin, Vec::new()).unwrap(), &listener).await;
    let near = near.unwrap();
    let (sender, _) = near.open(&true).await.unwrap();
    (sender, far.unwrap().accept().await.unwrap().1, near)
}

#[tokio::test]
async fn each_role_is_read_from_its_certificate_also_after_the_authority_is_reopened() {
    let (authority, listener) = cluster();
    let authority = Authority::open(&authority.credential()).unwrap();
    let [ann, lookalike] = ["ann", "admin"].map(|name| Role::User(name.into()));
    let attempt = Role::Attempt(container().attempt);
    for role in [Role::ResourceManager, Role::Admin, Role::Node, ann, lookalike, attempt] {
        let (near, far) = meet(&authority.profile(&role, Vec::new()).unwrap(), &listener).await;
        assert_eq!((near.unwrap().peer(), far.unwrap().peer()), (&Role::ResourceManager, &role));
    }
}

#[tokio::test]
async fn another_clusters_profile_is_told_the_cause_the_address_and_the_cure() {
    let (_, listener) = cluster();
    let foreign = Authority::generate().unwrap().profile(&Role::Admin, Vec::new()).unwrap();
    let (near, far) = meet(&foreign, &listener).await;
    let error = near.err().unwrap();
    assert!(far.is_err() && !error.is_transient());
    for part in ["another cluster's", &listener.address().to_string(), "get a fresh one"] {
        assert!(error.to_string().contains(part), "{error}");
    }
}

#[tokio::test]
async fn a_listener_refuses_a_certificate_that_its_authority_did_not_issue() {
    let (authority, listener) = cluster();
    let foreign = Authority::generate().unwrap().issue(&Role::Admin).unwrap();
    let profile = authority.profile(&Role::Admin, Vec::new()).unwrap().with_credential(foreign);
    let error = meet(&profile, &listener).await.1.err().unwrap();
    assert!(error.to_string().contains("invalid peer certificate"), "{error}");
}

#[tokio::test]
async fn an_address_where_nothing_answers_is_named() {
    let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let profile = cluster().0.profile(&Role::Admin, vec![address.clone()]).unwrap();
    let error = RmClient::connect(&Dialer::new(&profile).unwrap(), &profile).await.err().unwrap();
    assert!(error.is_transient());
    assert!(error.to_string().contains(&format!("no resource manager answers at {address}")));
}

#[tokio::test]
async fn a_profile_with_no_address_is_not_worth_trying_again() {
    let profile = cluster().0.profile(&Role::Admin, Vec::new()).unwrap();
    let error = RmClient::connect(&Dialer::new(&profile).unwrap(), &profile).await.err().unwrap();
    assert!(!error.is_transient() && error.to_string().contains("address"), "{error}");
}

#[tokio::test]
async fn a_frame_is_a_little_endian_length_and_then_the_message() {
    let (_sender, mut receiver, _connection) = stream().await;
    assert_eq!(receiver.recv_raw(5).await.unwrap(), [1, 0, 0, 0, 1]);
}

#[tokio::test]
async fn a_stream_may_end_between_frames_but_not_inside_one() {
    for (rest, clean) in [(&[][..], true), (&[2, 0], false), (&[2, 0, 0, 0, 1], false)] {
        let (mut sender, mut receiver, _connection) = stream().await;
        sender.send_raw(rest.to_vec().into()).await.unwrap();
        assert_eq!(receiver.recv().await.unwrap(), Some(true));
        drop(sender);
        match receiver.recv::<bool>().await {
            Ok(None) => assert!(clean, "{rest:?}"),
            other => assert!(!clean && matches!(other, Err(Error::Lost(_))), "{other:?}"),
        }
    }
}

#[tokio::test]
async fn a_frame_over_the_cap_is_refused_from_its_length_alone() {
    let (mut sender, mut receiver, _connection) = stream().await;
    sender.send_raw(u32::MAX.to_le_bytes().to_vec().into()).await.unwrap();
    assert_eq!(receiver.recv().await.unwrap(), Some(true));
    assert!(matches!(receiver.recv::<bool>().await, Err(Error::Oversized { .. })));
}
