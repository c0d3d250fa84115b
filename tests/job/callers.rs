//! Runs tiny jobs from plain threads and from inside a runtime of its own, all beside a job whose
//! task waits until it is cancelled.

use std::thread;

use bobbin::{Context, Error, Result};

pub(crate) fn run(ctx: &Context, gate: &str) -> Result<()> {
    ctx.wait_for_executors()?;
    let jobs = || -> Result<u64, Error> {
        let pairs = ctx.range(0..6, 2).map(|n| (n % 3, n));
        (0..50).map(|_| pairs.reduce_by_key(|a, b| a + b).count()).sum()
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    thread::scope(|scope| {
        let held = scope.spawn(|| {
            let one = ctx.range(0..1, 1).with(gate.to_owned());
            ctx.job_group("held", || {
                one.for_each(|gate, _| {
                    crate::gate::pass(gate);
                    while !bobbin::task().is_cancelled() {
                        thread::sleep(std::time::Duration::from_millis(1));
                    }
                })
            })
        });
        crate::gate::wait_until_open(gate);
        let others = [scope.spawn(jobs), scope.spawn(|| runtime.block_on(async { jobs() }))];
        println!("{:?}", others.map(|other| other.join().unwrap().unwrap()));
        ctx.cancel_job_group("held");
        println!("{}", held.join().unwrap().is_err());
    });
    println!("{}", jobs()?);
    Ok(())
}
