//! Random subsets. The same seed gives the same subset of the same partitions.

use bobbin_engine::{Error, Grain, Scope, Site};

use crate::hash::{Random, below};
use crate::step::{Args, Step};
use crate::stream::{self, Stream};
use crate::{Data, Rdd, Records};

/// Sampling.
impl<T: Data> Rdd<T> {
    /// Each record with the chance `fraction`. With replacement, that is how often each is expected.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let tenth = ctx.range(0..10_000, 2).sample(false, 0.1, 42);
    /// assert!((900..1100).contains(&tenth.count()?));
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn sample(&self, with_replacement: bool, fraction: f64, seed: u64) -> Self {
        let most = if with_replacement { f64::MAX } else { 1.0 };
        let step = Step::after(self, Site::of("sample"))
            .ensure((0.0..=most).contains(&fraction), format_args!("{fraction} is no fraction"));
        if !with_replacement {
            return self.slice(step, (0.0, fraction), seed);
        }
        let drawn = step.rdd(&Args::new(&(fraction, seed)), |args, scope| {
            let (rate, mut random) = (args.0, Random::new(args.1, scope.partition()));
            // A Poisson process: each record is taken once for each arrival in its unit of time.
            let mut gap = move || -(1.0 - random.unit()).ln() / rate;
            let mut wait = gap();
            stream::of(Records::<T>::new(stream::parent(&scope, 0)).flat_map(move |record| {
                let mut times = 0;
                while wait < 1.0 {
                    (times, wait) = (times + 1, wait + gap());
                }
                wait -= 1.0;
                std::iter::repeat_n(record, times)
            }))
        });
        drawn.keyed_as(self)
    }

    /// An RDD for each weight, with about that share of the records. Each record is in just one.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let parts = ctx.range(0..1000, 2).random_split(&[4.0, 1.0], 42);
    /// assert_eq!(parts[0].count()? + parts[1].count()?, 1000);
    /// assert!(parts[0].intersection(&parts[1]).is_empty()?);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn random_split(&self, weights: &[f64], seed: u64) -> Vec<Self> {
        let (site, total) = (Site::of("random_split"), weights.iter().sum::<f64>());
        let sound = weights.iter().all(|weight| *weight >= 0.0) && total > 0.0 && total.is_finite();
        let mut passed = 0.0;
        let part = |weight: &f64| {
            let step = Step::after(self, site);
            let step = step.ensure(sound, "weights can't be negative, and one must be above zero");
            let from = passed / total;
            passed += weight;
            self.slice(step, (from, passed / total), seed)
        };
        weights.iter().map(part).collect()
    }

    /// The records whose lots fall between the bounds.
    fn slice(&self, step: Step, bounds: (f64, f64), seed: u64) -> Self {
        let slice = step.rdd(&Args::new(&(bounds, seed)), |args, scope| {
            let ((from, to), mut random) = (args.0, Random::new(args.1, scope.partition()));
            let batches = stream::parent::<T>(&scope, 0);
            Box::new(batches.map(move |all| all.filter(|_| (from..to).contains(&random.unit()))))
        });
        slice.keyed_as(self)
    }

    /// `count` records drawn at random, in random order. Without replacement, all of them if there
    /// are fewer.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// assert_eq!(ctx.range(0..1000, 2).take_sample(false, 3, 42)?.len(), 3);
    /// assert_eq!(ctx.range(7..8, 1).take_sample(true, 3, 42)?, [7, 7, 7]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn take_sample(
        &self,
        with_replacement: bool,
        count: usize,
        seed: u64,
    ) -> Result<Vec<T>, Error> {
        let site = Site::of("take_sample");
        let lots = match with_replacement {
            true => self.draws(site, count, seed)?,
            false => self.helper(site, Grain::Partition, &Args::new(&seed), |seed, scope, all| {
                let mut random = Random::new(*seed, scope.partition());
                stream::of(Records::new(all).map(move |record| (random.next(), record)))
            }),
        };
        let drawn = lots.least(site, count, |a, b| a.0.cmp(&b.0))?;
        Ok(drawn.into_iter().map(|(_, record)| record).collect())
    }

    /// The records at `count` random positions, each after the number of its draw.
    fn draws(&self, site: Site, count: usize, seed: u64) -> Result<Rdd<(u64, T)>, Error> {
        let sizes = self.each(site, Grain::Partition, &Args::none(), |(), all| all.count())?;
        let sums = sizes.iter().scan(0, |sum, size| Some(std::mem::replace(sum, *sum + size)));
        let (firsts, total): (Vec<usize>, usize) = (sums.collect(), sizes.iter().sum());
        let (mut random, mut wanted) = (Random::new(seed, 0), vec![Vec::new(); sizes.len()]);
        for draw in (0..count as u64).take_while(|_| total > 0) {
            let position = below(random.next(), total);
            let partition = firsts.partition_point(|&first| first <= position) - 1;
            wanted[partition].push((position - firsts[partition], draw));
        }
        Ok(self.helper(site, Grain::Partition, &Args::new(&wanted), |wanted, scope, all| {
            pick(&wanted, scope, all)
        }))
    }
}

fn pick<T: Data>(wanted: &[Vec<(usize, u64)>], scope: &Scope, all: Stream<T>) -> Stream<(u64, T)> {
    let mut wanted = wanted[scope.partition()].clone();
    wanted.sort_unstable_by(|a, b| b.cmp(a));
    let (mut picked, mut position) = (Vec::new(), 0);
    Records::new(all).for_each_ref(|record| {
        while let Some((_, draw)) = wanted.pop_if(|(at, _)| *at == position) {
            picked.push((draw, record.clone()));
        }
        position += 1;
    });
    stream::of(picked)
}
