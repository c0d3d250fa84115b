//! Adds typed operators to the engine's lineage.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::Arc;

use bobbin_engine::{
    Error, Grain, Link, Loaded, Operator, Output, PARTITIONS, RddId, Recipe, Scope, Sink, Site,
    Split, VALUE_BYTES,
};
use bytes::Bytes;

use crate::data::Code;
use crate::stream::{Open, Stream};
use crate::{Context, Data, Rdd, codec};

/// A reference to an entry of the lineage.
pub(crate) type Handle = Arc<Entry>;

pub(crate) struct Entry {
    pub(crate) context: Context,
    pub(crate) id: RddId,
    /// Why it can't be computed. Its descendants inherit this.
    flaw: Option<Error>,
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.context.driver().release(self.id);
    }
}

thread_local! {
    /// The broadcasts and accumulators met in the value that is being encoded.
    static MENTIONED: RefCell<Option<Vec<Handle>>> = const { RefCell::new(None) };
}

/// Says that the value being encoded needs `handle` to stay.
pub(crate) fn mention(handle: &Handle) {
    MENTIONED.with_borrow_mut(|all| all.iter_mut().for_each(|all| all.push(handle.clone())));
}

/// An `A` on its way to the executors.
pub(crate) struct Args<A> {
    pub(crate) bytes: Result<Bytes, Error>,
    pub(crate) uses: Vec<Handle>,
    marker: PhantomData<fn() -> A>,
}

impl<A: Data> Args<A> {
    pub(crate) fn new(value: &A) -> Self {
        let (outer, mut bytes) = (MENTIONED.replace(Some(Vec::new())), Vec::new());
        let encoded = codec::try_encode(value, &mut bytes);
        let uses = MENTIONED.replace(outer).unwrap_or_default();
        let bytes = encoded.and_then(|()| match bytes.len() > VALUE_BYTES {
            true => {
                Err(Error::new("a value from the driver is larger than 1g: read it from files"))
            }
            false => Ok(bytes.into()),
        });
        Self { bytes, uses, marker: PhantomData }
    }

    /// The operator that calls `load` on these.
    pub(crate) fn operator(&self, load: impl Fn(A) -> Loaded + Code) -> Result<Operator, Error> {
        Ok(Operator::new(move |bytes| load(codec::decode(bytes)), self.bytes.clone()?))
    }
}

impl Args<()> {
    pub(crate) fn none() -> Self {
        Self { bytes: Ok(Bytes::new()), uses: Vec::new(), marker: PhantomData }
    }
}

/// A recipe in the making.
pub(crate) struct Step {
    context: Context,
    site: Site,
    hidden: bool,
    partitions: usize,
    parents: Vec<(Handle, Link)>,
    uses: Vec<Handle>,
    splits: Vec<Split>,
    grain: Grain,
    has_effects: bool,
    flaw: Option<Error>,
}

impl Step {
    pub(crate) fn new(context: &Context, site: Site, partitions: usize) -> Self {
        let (context, grain) = (context.clone(), Grain::Partition);
        let (parents, uses, splits, hidden, has_effects, flaw) = Default::default();
        let step = Self {
            context,
            site,
            hidden,
            partitions,
            parents,
            uses,
            splits,
            grain,
            has_effects,
            flaw,
        };
        match partitions {
            0..=PARTITIONS => step,
            _ => Self { partitions: 1, ..step }.flaw(format_args!(
                "{partitions} partitions are more than the {PARTITIONS} allowed"
            )),
        }
    }

    /// One that reads each partition of `parent`.
    pub(crate) fn after<T>(parent: &Rdd<T>, site: Site) -> Self {
        Self::new(parent.context(), site, parent.partitions).parent(&parent.handle, Link::Same)
    }

    pub(crate) fn parent(mut self, parent: &Handle, link: Link) -> Self {
        if !parent.context.is(&self.context) {
            return self.flaw("its RDDs belong to different contexts");
        }
        self.flaw = self.flaw.or_else(|| parent.flaw.clone());
        self.parents.push((parent.clone(), link));
        self
    }

    pub(crate) fn hidden(self) -> Self {
        Self { hidden: true, ..self }
    }

    pub(crate) fn with_effects(self) -> Self {
        Self { has_effects: true, ..self }
    }

    pub(crate) fn grain(self, grain: Grain) -> Self {
        Self { grain, ..self }
    }

    pub(crate) fn splits(self, splits: Vec<Split>) -> Self {
        Self { splits, ..self }
    }

    /// Keeps these for as long as it stays.
    pub(crate) fn uses(mut self, uses: &[Handle]) -> Self {
        if uses.iter().any(|used| !used.context.is(&self.context)) {
            return self.flaw("a broadcast or an accumulator belongs to another context");
        }
        self.flaw = self.flaw.or_else(|| uses.iter().find_map(|used| used.flaw.clone()));
        self.uses.extend_from_slice(uses);
        self
    }

    /// Makes every job that needs it fail, for this reason. Transformations themselves can't.
    pub(crate) fn flaw(mut self, reason: impl std::fmt::Display) -> Self {
        self.flaw.get_or_insert_with(|| Error::new(format_args!("{}: {reason}", self.site)));
        self
    }

    /// The same, unless `holds`.
    pub(crate) fn ensure(self, holds: bool, reason: impl std::fmt::Display) -> Self {
        if holds { self } else { self.flaw(reason) }
    }

    pub(crate) fn define(self, operator: Result<Operator, Error>) -> Handle {
        let Self {
            context,
            site,
            hidden,
            partitions,
            parents,
            uses,
            splits,
            grain,
            has_effects,
            flaw,
        } = self;
        let operator = operator.map_err(|cause| Error::new(format_args!("{site}: {cause}")));
        let operator = flaw.map_or(operator, Err);
        let flaw = operator.as_ref().err().cloned();
        let id = context.driver().define(Recipe {
            site,
            hidden,
            partitions: partitions as u32,
            parents: parents.iter().map(|(parent, link)| (parent.id, *link)).collect(),
            operator,
            uses: uses.iter().map(|used| used.id).collect(),
            splits,
            has_effects,
            grain,
        });
        Arc::new(Entry { context, id, flaw })
    }

    /// An RDD whose partitions `open` computes.
    pub(crate) fn rdd<A: Data, T: Data>(
        self,
        args: &Args<A>,
        open: impl Fn(Arc<A>, Scope) -> Stream<T> + Code,
    ) -> Rdd<T> {
        let partitions = self.partitions;
        let operator = args.operator(move |args| {
            let args = Arc::new(args);
            Box::new(Open(Box::new(move |scope| open(args.clone(), scope))))
        });
        let handle = self.uses(&args.uses).define(operator);
        // An RDD of no partitions may be passed over, and its flaw must not be.
        let least = usize::from(handle.flaw.is_some());
        Rdd::new(handle, partitions.max(least))
    }

    /// The end of a stage.
    pub(crate) fn sink<A: Data>(
        self,
        args: &Args<A>,
        run: impl Fn(&A, Scope) -> Output + Code,
    ) -> Handle {
        let operator =
            args.operator(move |args| Box::new(Sink(Box::new(move |scope| run(&args, scope)))));
        self.hidden().uses(&args.uses).define(operator)
    }
}
