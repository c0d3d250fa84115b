//! Seeded random crowds of applications, on random nodes under random queues.

use bobbin_protocol::messages::{AppState, NodeInfo};
use bobbin_resource_manager::queue::Resource;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::job::Job;
use super::sim::{Sim, node};
use crate::samples::size;

const QUEUES: [&str; 5] = ["p", "p/a", "p/b", "c", "d"];

#[derive(Clone, Debug)]
struct Limits {
    weight: u32,
    guaranteed_percent: u32,
    cores: Option<u64>,
    gpus: Option<u64>,
    user_cores: Option<u64>,
    fifo: bool,
}

#[derive(Clone, Debug)]
struct Crowd {
    /// Cores, gibibytes and GPUs.
    nodes: Vec<(u32, u32, u32)>,
    queues: [Limits; 5],
    /// Each comes so many milliseconds after the last.
    jobs: Vec<(u64, Job)>,
}

prop_compose! {
    fn limits()(
        weight in 1u32..4,
        guaranteed_percent in prop_oneof![Just(0), 0u32..25],
        cores in prop::option::weighted(0.3, 3u64..10),
        gpus in prop::option::weighted(0.2, 1u64..3),
        user_cores in prop::option::weighted(0.2, 3u64..8),
        fifo in prop::bool::weighted(0.2),
    ) -> Limits {
        Limits { weight, guaranteed_percent, cores, gpus, user_cores, fifo }
    }
}

prop_compose! {
    fn jobs()(
        queue in 1usize..5,
        user in prop::sample::select(&["ann", "bob"][..]),
        count in 1u32..6,
        (half_cores, memory) in (1u64..5, 1u32..5),
        elastic in any::<bool>(),
        [gang, spread, gpu, urgent] in prop::array::uniform4(prop::bool::weighted(0.2)),
        master in prop::sample::select(vec![size(100, 128), size(100, 512), size(1000, 512)]),
        lasting in 100u64..9000,
    ) -> Job {
        let mut job = Job::new(QUEUES[queue], count).by(user).priority(urgent.into());
        job = job.of(size(half_cores * 500, memory * 512)).lasting(lasting).rounds(2);
        job.want.most = if elastic { size(8000, 8192) } else { job.want.least };
        (job.want.gang, job.want.spread) = (gang.then_some(0), spread.then_some(0));
        if gpu { job.taking("gpu", 1) } else { job }.master(master)
    }
}

prop_compose! {
    fn crowds()(
        nodes in prop::collection::vec((2u32..7, 3u32..9, 1u32..3), 1..5),
        queues in prop::array::uniform5(limits()),
        jobs in prop::collection::vec((0u64..3000, jobs()), 1..10),
    ) -> Crowd {
        Crowd { nodes, queues, jobs }
    }
}

impl Crowd {
    fn settings(&self) -> String {
        let cores = |it: Option<u64>| it.map(|cores| format!("cores = {cores}"));
        let queue = |(name, it): (&str, &Limits)| {
            let cap = [cores(it.cores), it.gpus.map(|gpus| format!("gpu = {gpus}"))];
            let guarantee = if name == "p" { 50 } else { it.guaranteed_percent };
            format!(
                "[queues.'{name}']\nweight = {}\nguarantee = '{guarantee}%'\npolicy = '{}'\n\
                 cap = {{ {} }}\nuser_cap = {{ {} }}\n",
                it.weight,
                if it.fifo { "fifo" } else { "fair" },
                cap.into_iter().flatten().collect::<Vec<_>>().join(", "),
                cores(it.user_cores).unwrap_or_default(),
            )
        };
        QUEUES.into_iter().zip(&self.queues).map(queue).collect()
    }

    /// Submits every job, and leaves out those that could never run.
    fn start(&self, change: impl Fn(Job) -> Job) -> Sim {
        let nodes = self.nodes.iter().enumerate().map(|(at, &(cores, gibibytes, gpus))| NodeInfo {
            counted: [("gpu".to_owned(), gpus)].into(),
            ..node(&format!("n{at}"), size(u64::from(cores) * 1000, gibibytes << 10))
        });
        let mut sim = Sim::new(&self.settings(), nodes);
        for (delay, job) in &self.jobs {
            sim.pass(*delay);
            let each = |it: &(u32, u32, u32)| {
                // As if the largest master stood on every node.
                let (cores, memory) =
                    (u64::from(it.0) * 1000 - 1000, (u64::from(it.1) << 30) - (512 << 20));
                let least = job.want.least;
                let most = if job.want.spread.is_some() { 1 } else { it.2 };
                (cores / least.cores.0).min(memory / least.memory.0).min(most.into())
            };
            // A gang would wait for ever for more GPUs than there are.
            let gpus =
                job.want.needs.counted.len() as u64 * u64::from(job.submission.workers[0].count);
            if gpus <= self.nodes.iter().map(each).sum::<u64>().max(1) {
                drop(sim.try_start(change(job.clone())));
            }
        }
        sim
    }

    /// The simulation itself checks the nodes, at every launch.
    fn assert_within_caps(&self, sim: &Sim) {
        for (account, peak) in &sim.peaks {
            let queue = account.split(':').next().unwrap();
            let limits = &self.queues[QUEUES.iter().position(|&it| it == queue).unwrap()];
            let (cores, gpus) = match account.contains(':') {
                true => (limits.user_cores, None),
                false => (limits.cores, limits.gpus),
            };
            assert!(cores.is_none_or(|cap| peak.millicores <= cap * 1000), "{account}: {peak:?}");
            assert!(gpus.is_none_or(|cap| peak.get(Resource::Counted("gpu")) <= cap), "{account}");
        }
    }
}

pub(super) fn seeded() -> ProptestConfig {
    ProptestConfig {
        failure_persistence: None,
        cases: 48,
        rng_seed: RngSeed::Fixed(4),
        ..Default::default()
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_node_is_overcommitted_no_cap_is_passed_and_everybody_finishes(crowd in crowds()) {
        let mut sim = crowd.start(|job| job);
        for _ in 0..100 {
            if sim.rig.cluster.census().waiting_containers + sim.rig.cluster.census().containers > 0 {
                sim.pass(20_000);
            }
        }
        crowd.assert_within_caps(&sim);
        for app in sim.rig.list() {
            prop_assert_eq!(app.state, AppState::Succeeded, "{}: {}", app.id, app.diagnostics);
        }
        prop_assert!(sim.queues().iter().all(|queue| queue.used.is_empty()));
    }

    #[test]
    fn with_steady_demand_kills_stop(crowd in crowds()) {
        let mut sim = crowd.start(|job| Job { lasting: None, ..job });
        sim.pass(120_000);
        let kills = sim.kills.len();
        sim.pass(120_000);
        crowd.assert_within_caps(&sim);
        prop_assert_eq!(&sim.kills[kills..], []);
    }
}
