//! Totals that tasks add to and the driver reads.

use std::fmt::{self, Debug, Formatter};
use std::ops::AddAssign;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bobbin_engine::{RddId, Site, Task, Update};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::step::{Args, Handle, Step, mention};
use crate::{Context, Data, codec};

/// A total that tasks add to and the driver reads. Pass it to an operator through
/// [`Rdd::with`](crate::Rdd::with).
///
/// What a task adds counts once, however often it is tried. An RDD that is not cached is computed
/// again by each stage that needs it, and adds again.
pub struct Accumulator<T> {
    id: RddId,
    /// Only the driver has it.
    total: Option<Arc<(Handle, Mutex<T>)>>,
}

/// One task's share.
struct Added<T>(T);

impl<T: Data> Update for Added<T> {
    fn encode(&self) -> bytes::Bytes {
        codec::encoded(&self.0)
    }
}

impl Context {
    /// A total that starts as `T::default()`. Any type with `+=` will do.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let odd = ctx.accumulator::<u64>();
    /// ctx.range(0..10, 2).with(odd.clone()).for_each(|odd, n| odd.add(n % 2))?;
    /// assert_eq!(odd.value(), 5);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn accumulator<T: Data + Default + AddAssign>(&self) -> Accumulator<T> {
        let step = Step::new(self, Site::of("accumulator"), 0).hidden();
        let handle = step.define(Args::none().operator(|()| Box::new(())));
        Accumulator { id: handle.id, total: Some(Arc::new((handle, Mutex::default()))) }
    }
}

impl<T: Data + Default + AddAssign> Accumulator<T> {
    /// Adds to it.
    ///
    /// # Panics
    /// On a thread that a task has started.
    #[track_caller]
    pub fn add(&self, amount: T) {
        match (Task::current(), &self.total) {
            (Some(task), _) => task.update(self.id, || Added(T::default()), |sum| sum.0 += amount),
            (None, Some(total)) => *lock(&total.1) += amount,
            (None, None) => panic!("only a task's own thread can add to an accumulator"),
        }
    }

    /// The total so far.
    ///
    /// # Panics
    /// In a task, or if `T` can't be decoded.
    #[track_caller]
    pub fn value(&self) -> T {
        let shared = self.total.as_ref().expect("only the driver can read an accumulator");
        let mut total = lock(&shared.1);
        for update in shared.0.context.driver().take_updates(self.id) {
            *total += codec::try_decode(&update).unwrap_or_else(|error| panic!("{error}"));
        }
        total.clone()
    }
}

fn lock<T>(total: &Mutex<T>) -> MutexGuard<'_, T> {
    total.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<T> Clone for Accumulator<T> {
    fn clone(&self) -> Self {
        Self { id: self.id, total: self.total.clone() }
    }
}

impl<T> Debug for Accumulator<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "Accumulator({})", self.id)
    }
}

impl<T> Serialize for Accumulator<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.total.iter().for_each(|total| mention(&total.0));
        self.id.serialize(serializer)
    }
}

impl<'de, T> Deserialize<'de> for Accumulator<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { id: RddId::deserialize(deserializer)?, total: None })
    }
}
