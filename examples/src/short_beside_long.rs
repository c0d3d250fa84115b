//! A short job that arrives while a long one has every slot. Try `--scheduler fifo` and `fair`.

use std::thread;
use std::time::{Duration, Instant};

use bobbin::{Context, Result};

use crate::Args;

pub(crate) fn run(ctx: &Context, args: &Args) -> Result<()> {
    let [long, short, millis] = args.numbers()?;
    let (pause, done) = (Duration::from_millis(millis), ctx.accumulator::<u64>());
    let job = |name, tasks, done| {
        let began = Instant::now();
        ctx.range(0..tasks, tasks as usize).with((pause, done)).for_each(|(pause, done), _| {
            thread::sleep(*pause);
            bobbin::Accumulator::add(done, 1);
        })?;
        eprintln!("the {name} job took {:.3} s", began.elapsed().as_secs_f64());
        Result::<()>::Ok(())
    };
    thread::scope(|threads| {
        let first = threads.spawn(|| job("long", long, done.clone()));
        while done.value() == 0 && !first.is_finished() {
            thread::sleep(pause);
        }
        job("short", short, ctx.accumulator())?;
        println!("long tasks done before the short job {}", done.value());
        first.join().expect("it does not panic")
    })
}
