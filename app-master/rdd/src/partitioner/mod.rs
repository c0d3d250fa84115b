//! Which partition each key belongs in.

mod range;
mod router;

use std::any::TypeId;
use std::fmt::{self, Debug, Formatter};
use std::marker::PhantomData;
use std::sync::Arc;

use bobbin_engine::{Error, Operator, Site};

use crate::step::{Args, Handle};
use crate::{Data, Key, Rdd};
pub(crate) use router::Router;

/// Places keys in partitions. Two RDDs with equal partitioners are joined without a shuffle.
pub struct Partitioner<K>(pub(crate) Layout, PhantomData<fn(K)>);

/// A rule of your own for placing keys; see [`Partitioner::custom`].
pub trait PartitionRule<K>: Data {
    /// How many partitions there are.
    fn num_partitions(&self) -> usize;

    /// The one for `key`, below that number. Equal keys must get the same one in every process.
    fn partition(&self, key: &K) -> usize;
}

impl<K: Key> Partitioner<K> {
    /// By a hash of the key. It is not Spark's hash, and may change between releases.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let by_hash = bobbin::Partitioner::hash(4);
    /// let pairs = ctx.range(0..9, 2).map(|n| (n, ())).partition_by(&by_hash);
    /// assert_eq!(pairs.partitioner(), Some(by_hash));
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn hash(partitions: usize) -> Self {
        Self::of(Layout::hash(partitions))
    }

    /// By ranges of keys, ascending, that hold about as many of `rdd`'s records each. The first job
    /// that needs them samples `rdd`.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let pairs = ctx.parallelize([(4, 'd'), (1, 'a'), (3, 'c'), (2, 'b')], 2);
    /// let ranges = bobbin::Partitioner::range(2, &pairs);
    /// assert_eq!(pairs.partition_by(&ranges).keys().glom().collect()?, [[1, 2], [4, 3]]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn range<V: Data>(partitions: usize, rdd: &Rdd<(K, V)>) -> Self
    where
        K: Ord,
    {
        Self::of(Layout::range(Site::of("range sample"), partitions, rdd, crate::Order::Ascending))
    }

    /// By a rule of your own. Two are equal if their rules have the same type and contents.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// #[derive(Clone, serde::Serialize, serde::Deserialize)]
    /// struct Modulo(usize);
    /// impl bobbin::PartitionRule<u64> for Modulo {
    ///     fn num_partitions(&self) -> usize { self.0 }
    ///     fn partition(&self, key: &u64) -> usize { *key as usize % self.0 }
    /// }
    /// let pairs = ctx.range(0..4, 2).map(|n| (n, ()));
    /// let placed = pairs.partition_by(bobbin::Partitioner::custom(Modulo(2)));
    /// assert_eq!(placed.keys().glom().collect()?, [[0, 2], [1, 3]]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn custom<R: PartitionRule<K>>(rule: R) -> Self {
        let args = Args::new(&rule);
        let operator = args.operator(router::load_rule::<K, R>);
        let identity = (TypeId::of::<R>(), args.bytes);
        let kind = Kind::Custom(Arc::new(Custom { identity, operator, uses: args.uses }));
        Self::of(Layout { partitions: rule.num_partitions(), kind })
    }
}

impl<K> Partitioner<K> {
    fn of(layout: Layout) -> Self {
        Self(layout, PhantomData)
    }

    /// How many partitions it has.
    pub fn num_partitions(&self) -> usize {
        self.0.partitions
    }
}

impl<K> Clone for Partitioner<K> {
    fn clone(&self) -> Self {
        Self::of(self.0.clone())
    }
}

impl<K> PartialEq for Partitioner<K> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<K> Eq for Partitioner<K> {}

impl<K> Debug for Partitioner<K> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = match self.0.kind {
            Kind::Hash => "hash",
            Kind::Range(_) => "range",
            Kind::Custom(_) => "custom",
        };
        write!(f, "Partitioner::{name}({})", self.0.partitions)
    }
}

/// A partitioner without its key's type.
#[derive(Clone)]
pub(crate) struct Layout {
    pub(crate) partitions: usize,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    Hash,
    /// The recipe that gives its router.
    Range(Handle),
    Custom(Arc<Custom>),
}

struct Custom {
    identity: (TypeId, Result<bytes::Bytes, Error>),
    operator: Result<Operator, Error>,
    uses: Vec<Handle>,
}

impl PartialEq for Layout {
    fn eq(&self, other: &Self) -> bool {
        self.partitions == other.partitions
            && match (&self.kind, &other.kind) {
                (Kind::Hash, Kind::Hash) => true,
                (Kind::Range(own), Kind::Range(other)) => Arc::ptr_eq(own, other),
                (Kind::Custom(own), Kind::Custom(other)) => own.identity == other.identity,
                _ => false,
            }
    }
}

impl Layout {
    pub(crate) fn hash(partitions: usize) -> Self {
        Self { partitions, kind: Kind::Hash }
    }

    /// The one for a keyed operator on `left` and `right`: what was asked for, or else as Spark
    /// chooses. That is the largest that either has, unless it is ten times too small.
    pub(crate) fn choose<A, B>(left: &Rdd<A>, right: &Rdd<B>) -> Self {
        let most = left.partitions.max(right.partitions).max(1);
        let present = [&right.layout, &left.layout].into_iter().flatten();
        let present = present.max_by_key(|layout| layout.partitions);
        let present = present.filter(|layout| layout.partitions * 10 > most).cloned();
        let asked = left.target.as_ref().or(right.target.as_ref()).map(Target::layout);
        asked.or(present).unwrap_or(Self::hash(most))
    }
}

/// What a shuffle is asked to produce.
#[derive(Clone)]
pub(crate) enum Target {
    Count(usize),
    Layout(Layout),
}

impl Target {
    pub(crate) fn partitions(&self) -> usize {
        self.layout().partitions
    }

    pub(crate) fn layout(&self) -> Layout {
        match self {
            Self::Count(partitions) => Layout::hash(*partitions),
            Self::Layout(layout) => layout.clone(),
        }
    }
}

/// How records of type `T` are to be partitioned: a `usize` for so many partitions, or for pairs
/// a [`Partitioner`] or a reference to one.
#[expect(private_bounds, reason = "only this library implements it")]
pub trait Partitioning<T>: IntoTarget {}

pub(crate) trait IntoTarget {
    fn into_target(self) -> Target;
}

impl<T> Partitioning<T> for usize {}
impl<K, V> Partitioning<(K, V)> for Partitioner<K> {}
impl<K, V> Partitioning<(K, V)> for &Partitioner<K> {}

impl IntoTarget for usize {
    fn into_target(self) -> Target {
        Target::Count(self)
    }
}

impl<K> IntoTarget for Partitioner<K> {
    fn into_target(self) -> Target {
        Target::Layout(self.0)
    }
}

impl<K> IntoTarget for &Partitioner<K> {
    fn into_target(self) -> Target {
        self.clone().into_target()
    }
}

/// Partitioning.
impl<T: Data> Rdd<T> {
    /// The same RDD, with the partition count or the partitioner for the next operator that groups,
    /// joins or sorts it. This moves nothing by itself. A sort, and whatever follows a change of
    /// keys, takes only a partitioner's count.
    ///
    /// Without it, such an operator keeps a partitioner that an input has, or else has as many
    /// partitions as its largest input.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let pairs = ctx.range(0..100, 2).map(|n| (n % 10, n));
    /// assert_eq!(pairs.reduce_by_key(|a, b| a + b).num_partitions(), 2);
    /// assert_eq!(pairs.shuffle_into(5).reduce_by_key(|a, b| a + b).num_partitions(), 5);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn shuffle_into(&self, partitioning: impl Partitioning<T>) -> Self {
        let mut same = self.clone();
        same.target = Some(partitioning.into_target());
        same
    }

    /// The partition count for an operator that can't use a partitioner.
    pub(crate) fn reducers(&self) -> usize {
        self.target.as_ref().map_or(self.partitions.max(1), Target::partitions)
    }
}

impl<K: Key, V: Data> Rdd<(K, V)> {
    /// What has placed its keys, if that is known. Operators that can't change a key pass it on.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let sums = ctx.range(0..9, 2).map(|n| (n % 3, n)).reduce_by_key(|a, b| a + b);
    /// assert!(sums.map_values(|sum| sum + 1).partitioner().is_some());
    /// assert!(sums.map(|pair| pair).partitioner().is_none());
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn partitioner(&self) -> Option<Partitioner<K>> {
        self.layout.clone().map(Partitioner::of)
    }

    /// Says that its keys are where `partitioner` would put them, as after a `map_partitions` that
    /// kept them. If they are not, keyed operators give wrong answers.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let by_hash = bobbin::Partitioner::hash(3);
    /// let pairs = ctx.range(0..9, 2).map(|n| (n, n)).partition_by(&by_hash);
    /// let firsts = pairs.map_partitions(|pairs| pairs.take(1)).assume_partitioned_by(&by_hash);
    /// assert_eq!(firsts.partitioner(), Some(by_hash));
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn assume_partitioned_by(&self, partitioner: &Partitioner<K>) -> Self {
        let (has, claimed) = (self.partitions, partitioner.num_partitions());
        if has == claimed {
            return self.clone().laid_out(Some(partitioner.0.clone()));
        }
        crate::step::Step::after(self, Site::of("assume_partitioned_by"))
            .flaw(format_args!("the RDD has {has} partitions, and the partitioner {claimed}"))
            .rdd(&Args::none(), |_, scope| crate::stream::parent(&scope, 0))
    }
}
