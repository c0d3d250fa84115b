//! What records, keys and closures must be.

use std::hash::Hash;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A record, or a value for [`Rdd::with`](crate::Rdd::with). Every type with these bounds is one.
///
/// Records are encoded with postcard, which has no field names. So serde's `untagged`, `tag`,
/// `flatten` and `skip_serializing_if`, and `serde_json::Value`, fail the job that moves them.
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't travel between the processes of a job",
    note = "derive `Clone`, `serde::Serialize` and `serde::Deserialize`, and own the data: \
            `String`, not `&str`",
    note = "build a value that can't be serialized with `Context::per_executor`",
    note = "a task can't use an RDD or the context: `join` the RDD, or `collect` and `broadcast` it"
)]
pub trait Data: Clone + Send + Sync + Serialize + DeserializeOwned + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Clone + Send + Sync + Serialize + DeserializeOwned + 'static> Data for T {}

/// A record that can be grouped by. Every [`Data`] that is `Hash + Eq` is one.
pub trait Key: Data + Hash + Eq {}

impl<T: Data + Hash + Eq> Key for T {}

/// A function, or a closure that captures nothing. Every such is one.
///
/// A capture fails `cargo build`, though not always `cargo check`. Pass the value through
/// [`Rdd::with`](crate::Rdd::with) instead.
///
/// ```compile_fail,E0080
/// # let ctx = bobbin::Context::local().unwrap();
/// let step = 3;
/// ctx.range(0..9, 2).map(|n| n + step);
/// ```
#[diagnostic::on_unimplemented(
    message = "this closure captures a variable, and so can't run on an executor",
    note = "pass the value with `.with`: `rdd.with(value).map(|value, record| ...)`",
    note = "a task can't use an RDD or the context: `join` the RDD, or `collect` and `broadcast` it"
)]
pub trait Closure: Copy + Send + Sync {}

#[diagnostic::do_not_recommend]
impl<F: Copy + Send + Sync> Closure for F {}

/// One of the library's own closures. It captures only others of its kind, and so has no size.
pub(crate) trait Code: Copy + Send + Sync + 'static {}

impl<F: Copy + Send + Sync + 'static> Code for F {}

/// Turns each of a user's closures `f` into a [`Code`], so that `f()` is that closure.
///
/// It belongs in the public method itself: only then does rustc name the user's line.
macro_rules! ship {
    ($($closure:ident: $type:ty),+) => {$(
        const {
            assert!(
                size_of::<$type>() == 0,
                "this closure captures a variable, and so can't run on an executor. Pass the value \
                 with `.with`: `rdd.with(value).map(|value, record| ...)`. A task can't use an RDD \
                 or the context at all: `join` the RDD, or `collect` and `broadcast` it"
            )
        };
        let $closure = bobbin_engine::detach($closure);
    )+};
}
pub(crate) use ship;
