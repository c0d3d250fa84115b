//! Values that each executor has once.

use std::fmt::{self, Debug, Formatter};
use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use bobbin_engine::{RddId, Site, Task};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::data::{Code, ship};
use crate::step::{Args, Handle, Step, mention};
use crate::{Closure, Context, Data};

/// A value that each executor has once, for all of its tasks. Pass it to an operator through
/// [`Rdd::with`](crate::Rdd::with). It is deleted when no clone and no RDD needs it.
pub struct Broadcast<T> {
    id: RddId,
    place: Place<T>,
}

type Lazy<T> = LazyLock<T, Box<dyn FnOnce() -> T + Send>>;

enum Place<T> {
    Driver(Handle, Arc<Lazy<T>>),
    Executor(Arc<T>),
}

impl Context {
    /// Sends `value` once to each node that needs it, and decodes it once in each executor.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let names = ctx.broadcast(vec!["zero".to_owned(), "one".to_owned()]);
    /// let named = ctx.parallelize([1, 0], 2).with(names).map(|names, at: usize| names[at].clone());
    /// assert_eq!(named.collect()?, ["one", "zero"]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn broadcast<T: Data>(&self, value: T) -> Broadcast<T> {
        self.share(Site::of("broadcast"), value, |value| value)
    }

    /// A value that can't be serialized, such as a regex or a client: each executor builds its own
    /// from `args`, once. So does the driver, if it looks.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let start = ctx.per_executor((), |()| std::time::Instant::now());
    /// let ages = ctx.range(0..2, 2).with(start).map(|start, _| start.elapsed());
    /// assert_eq!(ages.count()?, 2);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn per_executor<A, T, F>(&self, args: A, build: F) -> Broadcast<T>
    where
        A: Data,
        T: Send + Sync + 'static,
        F: Fn(A) -> T + Closure,
    {
        ship!(build: F);
        self.share(Site::of("per_executor"), args, move |args| build()(args))
    }

    fn share<A: Data, T: Send + Sync + 'static>(
        &self,
        site: Site,
        value: A,
        build: impl Fn(A) -> T + Code,
    ) -> Broadcast<T> {
        let args = Args::new(&value);
        let operator = args.operator(move |value| Box::new(build(value)));
        let handle = Step::new(self, site, 0).hidden().uses(&args.uses).define(operator);
        let value = Arc::new(Lazy::new(Box::new(move || build(value))));
        Broadcast { id: handle.id, place: Place::Driver(handle, value) }
    }
}

impl<T> Deref for Broadcast<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        match &self.place {
            Place::Executor(value) => value,
            Place::Driver(_, value) => value,
        }
    }
}

impl<T> Clone for Broadcast<T> {
    fn clone(&self) -> Self {
        let place = match &self.place {
            Place::Driver(handle, value) => Place::Driver(handle.clone(), value.clone()),
            Place::Executor(value) => Place::Executor(value.clone()),
        };
        Self { id: self.id, place }
    }
}

impl<T> Debug for Broadcast<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "Broadcast({})", self.id)
    }
}

impl<T> Serialize for Broadcast<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Place::Driver(handle, _) = &self.place {
            mention(handle);
        }
        self.id.serialize(serializer)
    }
}

impl<'de, T: Send + Sync + 'static> Deserialize<'de> for Broadcast<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let id = RddId::deserialize(deserializer)?;
        let value = Task::current().and_then(|task| task.shared_value(id).downcast().ok());
        let value = value.ok_or_else(|| D::Error::custom("a broadcast only goes to tasks"))?;
        Ok(Self { id, place: Place::Executor(value) })
    }
}
