//! A partitioner as a task uses it.

use std::sync::Arc;

use bobbin_engine::{Error, Link, Loaded, Output, Scope, Site, fail};

use super::{Kind, Layout, PartitionRule};
use crate::step::{Args, Handle, Step};
use crate::{Context, Key, codec, hash};

pub(super) type Route<K> = Box<dyn Fn(&K) -> usize>;

/// What the recipe of a partitioner other than the hash loads as.
pub(super) struct OpenRoute<K>(pub(super) Box<dyn Fn(Scope) -> Route<K> + Send + Sync>);

/// Gives a key's partition.
pub(crate) enum Router<K> {
    Hash(usize),
    Other(Route<K>),
}

impl<K: Key> Router<K> {
    /// The one that [`Layout::attach`] gave the step of `scope`, as its parent of that index.
    pub(crate) fn open(scope: &Scope, index: usize, partitions: usize) -> Self {
        if scope.parent_count() <= index {
            return Self::Hash(partitions);
        }
        let source = scope.parents(index).next().expect("a router has one partition");
        let OpenRoute(open) = source.operator().downcast_ref().expect("a router has one key type");
        Self::Other(open(source.clone()))
    }

    #[inline]
    pub(crate) fn route(&self, key: &K) -> usize {
        match self {
            Self::Hash(partitions) => hash::below(hash::hash(key, 0), *partitions),
            Self::Other(route) => route(key),
        }
    }
}

pub(super) fn load_rule<K: Key, R: PartitionRule<K>>(rule: R) -> Loaded {
    let (partitions, rule) = (rule.num_partitions(), Arc::new(rule));
    Box::new(OpenRoute::<K>(Box::new(move |_| {
        let rule = rule.clone();
        Box::new(move |key| match rule.partition(key) {
            chosen if chosen < partitions => chosen,
            chosen => fail(format_args!(
                "the rule `{}` chose partition {chosen}, but has only {partitions}",
                std::any::type_name::<R>()
            )),
        })
    })))
}

impl Layout {
    fn source(&self, context: &Context, site: Site) -> Option<Handle> {
        match &self.kind {
            Kind::Hash => None,
            Kind::Range(source) => Some(source.clone()),
            Kind::Custom(custom) => {
                let step = Step::new(context, site, 1).hidden().uses(&custom.uses);
                Some(step.define(custom.operator.clone()))
            }
        }
    }

    /// Gives `step`, as its last parent, whatever its tasks need to route keys.
    pub(crate) fn attach(&self, step: Step, context: &Context, site: Site) -> Step {
        match self.source(context, site) {
            Some(source) => step.parent(&source, Link::Remainder),
            None => step,
        }
    }

    /// The partition of one key.
    pub(crate) fn locate<K: Key>(
        &self,
        context: &Context,
        site: Site,
        key: &K,
    ) -> Result<usize, Error> {
        if let Kind::Hash = self.kind {
            return Ok(Router::Hash(self.partitions).route(key));
        }
        let step = self.attach(Step::new(context, site, 1), context, site);
        let sink = step.sink(&Args::new(key), |key, scope| {
            Output::Value(codec::encoded(&Router::open(&scope, 0, 0).route(key)))
        });
        codec::try_decode(&context.run_job(&sink, 0..1)?[0])
    }
}
