//! Containers under their shims: what they are given, how they end, and what they leave.

use std::fs;

use bobbin_protocol::messages::{Command, Exit, NodeToRm, Program, RmToNode};
use bobbin_protocol::{ContainerContext, Memory};
use rustix::process::{Signal, kill_process};

use crate::rig::*;

/// A child, one in a session of its own, and an orphan in a session of its own.
const BROOD: &str = "sleep 60 & setsid sleep 60 & (setsid sleep 60 &)";

#[tokio::test]
async fn a_container_gets_a_clean_environment_and_its_context() {
    let mut rig = Rig::start().await;
    let env = [("COLOUR".to_owned(), "deep red".to_owned())].into();
    rig.launch(2, Command { env, ..command(Program::Installed("env".into())) }).await;
    assert_eq!(rig.exit(2).await, SUCCESS);

    let (folder, path) = (rig.folder_of(2), std::env::var("PATH").unwrap());
    let shown = folder.display();
    let expected = format!(
        "BOBBIN_CONTAINER={shown}/context.toml\nCOLOUR=deep red\nHOME={shown}/work\nPATH={path}\n\
         TMPDIR={shown}/tmp\n"
    );
    assert_eq!(rig.stdout(2).await, expected);
    let context = ContainerContext::load(&folder.join("context.toml")).unwrap();
    let node = context.node.unwrap();
    assert_eq!((context.id, context.resources), (id(2), SIZE));
    assert_eq!(node.address, rig.session.registration.info.address);
    assert!(node.app_dir == rig.path(&format!("apps/{APP}/data")) && node.app_dir.is_dir());
    let own = bobbin_protocol::Profile::load(&rig.machine.root.join("profile")).unwrap();
    assert_ne!(context.profile.credential, own.credential);
}

#[tokio::test]
async fn an_exit_has_the_code_or_signal_and_the_last_words() {
    let mut rig = Rig::start().await;
    let stderr = || "last words\n".to_owned();
    for (number, (end, exit)) in (1..).zip([
        ("cat", SUCCESS),
        ("exit 3", Exit::Code { code: 3, stderr: stderr() }),
        ("kill -KILL $$", Exit::Signal { signal: 9, stderr: stderr() }),
        ("kill -TERM 0", Exit::Signal { signal: 15, stderr: stderr() }),
    ]) {
        assert_eq!(rig.run(number, &format!("echo last words >&2; {end}")).await, exit);
    }
}

#[tokio::test]
async fn no_descendant_outlives_a_container_that_exits_or_is_stopped() {
    let mut rig = Rig::start().await;
    rig.hold(1, BROOD, "").await;
    assert_eq!(rig.processes().len(), 5);
    rig.open_gate().await;
    assert_eq!(rig.exit(1).await, SUCCESS);
    assert_eq!(rig.processes(), []);

    rig.hold(2, &format!("{BROOD}; while :; do (setsid sleep 1 &); done &"), "").await;
    assert_eq!(rig.stop(2, "released").await, Exit::Stopped("released".into()));
    assert_eq!(rig.processes(), []);
}

#[tokio::test]
async fn no_process_of_a_stopped_container_sees_another_die() {
    let mut rig = Rig::start().await;
    rig.hold(1, "for _ in $(seq 30); do sleep 60 | { read -r _; echo half; } & done", "").await;
    assert_eq!(rig.stop(1, "released").await, Exit::Stopped("released".into()));
    assert_eq!(rig.stdout(1).await, "");
}

#[tokio::test]
async fn a_stop_on_the_heels_of_a_launch_leaves_nothing() {
    let mut rig = Rig::start().await;
    for number in 1..20 {
        rig.launch(number, rig.script(&format!("{BROOD}; gate"))).await;
        // Each stop meets its launch at a later step.
        tokio::time::sleep(std::time::Duration::from_millis(u64::from(number) - 1)).await;
        assert_eq!(rig.stop(number, "released").await, Exit::Stopped("released".into()));
        assert_eq!(rig.processes(), []);
    }
}

#[tokio::test]
async fn a_container_whose_shim_is_killed_is_killed_too() {
    let mut rig = Rig::start().await;
    rig.hold(1, "sleep 60 & setsid sleep 60 &", "").await;
    let mut shims = rig.processes();
    shims.retain(|pid| !processes_in(&rig.folder_of(1).join("work")).contains(pid));
    kill_process(shims[0], Signal::KILL).unwrap();
    assert_says(rig.exit(1).await, &["was stopped", "the shim was killed"]);
    eventually(|| rig.processes().is_empty()).await;
}

#[tokio::test]
async fn a_descendants_memory_counts_and_the_page_cache_does_not() {
    let mut rig = Rig::start().await;
    rig.hold(1, "head -c 64M /dev/zero >large", "").await;
    // With no end of line in sight, `tail` keeps all that it reads.
    let exit = rig.run(2, "{ head -c 64M /dev/zero; sleep 60; } | tail").await;
    assert!(matches!(exit, Exit::OverLimit(_)), "{exit:?}");
    assert_says(exit, &["it used", "its limit is 32m"]);
    assert_eq!(rig.metric("containers_over_limit_total").await, 1);
    rig.open_gate().await;
    assert_eq!(rig.exit(1).await, SUCCESS);
}

/// Why a copy of a system program does not start once it has been altered so.
async fn not_started(alter: impl FnOnce(&mut Vec<u8>)) -> String {
    let (mut rig, mut program) = (Rig::start().await, fs::read("/bin/sh").unwrap());
    alter(&mut program);
    rig.launch(1, command(Program::Shipped(shipped("job", &program)))).await;
    rig.rm.deliver(&program, &program).await;
    let exit = rig.exit(1).await;
    let Exit::NotStarted(why) = exit else { panic!("{exit:?}") };
    let arch = std::env::consts::ARCH;
    assert_says(
        &why,
        &["job ", &format!("cargo build --release --target {arch}-unknown-linux-musl")],
    );
    why
}

#[tokio::test]
async fn a_program_for_another_machine_names_the_build_that_cures_it() {
    const MACHINE_OFFSET: usize = 18;
    const RISC_V: u8 = 243;
    assert_says(not_started(|elf| elf[MACHINE_OFFSET] = RISC_V).await, &["built for Riscv"]);
    assert_says(not_started(|elf| elf[..4].fill(0)).await, &["neither an executable"]);
}

#[tokio::test]
#[cfg(target_env = "gnu")]
async fn a_program_for_another_system_names_the_build_that_cures_it() {
    for (old, new, said) in [
        ("\0GLIBC_2.", "\0GLIBC_9.", "GLIBC_9."),
        ("\0libc.so.6", "\0libq.so.6", "libq.so.6"),
        ("/ld-linux", "/ld-other", "needs a loader"),
    ] {
        let replace = |elf: &mut Vec<u8>| {
            let at = elf.windows(old.len()).position(|bytes| bytes == old.as_bytes()).unwrap();
            elf[at..][..new.len()].copy_from_slice(new.as_bytes());
        };
        assert_says(not_started(replace).await, &[said]);
    }
}

#[tokio::test]
async fn a_command_that_makes_no_sense_fails_only_its_container() {
    let mut rig = Rig::start().await;
    let installed = |name: &str| command(Program::Installed(name.into()));
    for (number, (command, said)) in (1..).zip([
        (installed("no-such-program"), "the node has no program no-such-program"),
        (installed("../context.toml"), "chmod +x"),
        (Command { args: vec!["\0".into()], ..installed("true") }, "cannot run true"),
        (Command { files: vec![shipped("../up", b"")], ..installed("true") }, "a plain name"),
    ]) {
        rig.launch(number, command).await;
        assert_says(rig.exit(number).await, &["could not start", said]);
        assert_eq!(rig.stdout(number).await, "");
    }
    assert_eq!(rig.run(9, "true").await, SUCCESS);
}

#[tokio::test]
async fn an_acknowledged_container_loses_its_folder_and_a_removed_application_all_but_its_logs() {
    let mut rig = Rig::start().await;
    rig.run(2, "echo kept; : >../../data/shuffle").await;
    rig.session.tell(RmToNode::Acknowledge(id(2))).await;
    eventually(|| !rig.folder_of(2).exists()).await;
    assert!(rig.path(&format!("apps/{APP}/data/shuffle")).exists());

    rig.hold(1, &format!("{BROOD}; mkdir -p shut/in; chmod 0 shut"), "").await;
    rig.session.tell(RmToNode::RemoveApp(APP)).await;
    assert_eq!(rig.exit(1).await, Exit::Stopped("its application ended".into()));
    assert_eq!(rig.session.hear().await, NodeToRm::AppRemoved(APP));
    assert_eq!((names_in(&rig.path("apps")), rig.processes()), (vec![], vec![]));
    assert_eq!(fs::read(rig.path(&format!("logs/{APP}/{}/stdout", id(2)))).unwrap(), b"kept\n");
}

#[tokio::test]
async fn a_node_manager_and_a_shim_take_little_memory() {
    let mut rig = Rig::start().await;
    // The executable's own pages are shared, and several times as many in a debug build.
    let own_memory = |status: &str| {
        let size = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        size.trim().parse::<Memory>().unwrap()
    };
    rig.run(1, "cat /proc/$PPID/status").await;
    let shim = own_memory(&rig.stdout(1).await);
    let daemon =
        own_memory(&fs::read_to_string(format!("/proc/{}/status", rig.daemon.pid())).unwrap());
    assert!(shim < Memory::mib(4) && daemon < Memory::mib(16), "{shim} and {daemon}");
}
