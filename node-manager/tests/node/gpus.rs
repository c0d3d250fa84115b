//! Which GPUs a container is shown. No GPU is needed for that.

use bobbin_protocol::messages::{Command, ContainerState, LogStream};

use crate::rig::*;

/// Starts a container that asks for other GPUs than its own, and gives those that it is shown.
async fn shown(rig: &mut Rig, number: u32, count: u32) -> String {
    let script =
        rig.script("echo \"${CUDA_VISIBLE_DEVICES-unset} ${CUDA_DEVICE_ORDER-unset}\"; gate");
    let env = ["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"].map(|name| (name.into(), "9".into()));
    let counted = [("gpu", count), ("licence", 1)];
    rig.launch_with(number, Command { env: env.into(), ..script }, &counted).await;
    rig.running(number).await;
    let line = soon(rig.follow(number, LogStream::Stdout).await.next()).await.unwrap().unwrap();
    String::from_utf8_lossy(&line).into_owned()
}

#[tokio::test]
async fn no_two_containers_have_one_gpu_even_across_a_restart() {
    let mut rig =
        Rig::on(Machine::new(), &["--limits=polling", "--resource=gpu=4,licence=9"]).await;
    assert_eq!(shown(&mut rig, 1, 1).await, "0 unset\n");
    assert_eq!(shown(&mut rig, 2, 2).await, "1,2 unset\n");
    assert_eq!(shown(&mut rig, 3, 0).await, " unset\n");
    rig.stop(1, "released").await;
    rig.daemon.kill().await;

    rig.start_again().await;
    let held = &rig.session.registration.containers[1];
    assert!(held.counted["gpu"] == 2 && matches!(held.state, ContainerState::Running { .. }));
    assert_eq!(shown(&mut rig, 4, 2).await, "0,3 unset\n");
    rig.launch_with(5, rig.script(""), &[("gpu", 1)]).await;
    assert_says(rig.exit(5).await, &["could not start", "granted 1 gpu, and its node has 0 free"]);
    rig.stop(2, "released").await;
    assert_eq!(shown(&mut rig, 6, 1).await, "1 unset\n");
}

#[tokio::test]
async fn a_node_hands_out_only_the_gpus_that_it_may_see() {
    let mut machine = Machine::new();
    machine.prelude = "export CUDA_VISIBLE_DEVICES=6,4 CUDA_DEVICE_ORDER=PCI_BUS_ID".into();
    let greedy = machine.spawn(&["--name=greedy", "--resource=gpu=3"]);
    assert_says(greedy.exits_with(1).await, &["CUDA_VISIBLE_DEVICES=6,4", "--resource gpu=3"]);

    let mut rig = Rig::on(machine, &["--limits=polling", "--resource=gpu=2"]).await;
    assert_eq!(shown(&mut rig, 1, 1).await, "6 PCI_BUS_ID\n");
    assert_eq!(shown(&mut rig, 2, 0).await, " PCI_BUS_ID\n");
    assert_eq!(shown(&mut rig, 3, 1).await, "4 PCI_BUS_ID\n");
}
