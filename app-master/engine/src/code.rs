//! Ships a job's code between the processes of one binary.
//!
//! An operator travels as the distance of a monomorphised function from an anchor, which address
//! randomisation does not change, beside its serialized arguments.

use std::any::Any;
use std::mem;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// What an operator becomes in an executor. The typed library knows what is inside.
pub type Loaded = Box<dyn Any + Send + Sync>;

type Entry = fn(&[u8]) -> Loaded;

/// A function that captures nothing, and the arguments to call it with in an executor.
#[derive(Clone, Debug)]
pub struct Operator(pub(crate) Code);

/// The part that travels. It is private, so that none can be decoded from a stranger's bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Code {
    offset: usize,
    args: Bytes,
}

impl Operator {
    /// Ships `load`, to be called with `args`.
    ///
    /// # Panics
    /// If `load` has a size. The public operators have refused that at compile time.
    pub fn new<F>(_load: F, args: Bytes) -> Self
    where
        F: Fn(&[u8]) -> Loaded + Copy + Send + Sync + 'static,
    {
        assert_eq!(size_of::<F>(), 0, "a shipped closure captures nothing");
        Self(Code { offset: (enter::<F> as Entry as usize).wrapping_sub(anchor()), args })
    }
}

/// A maker of copies of `closure` that is `'static` whatever the closure's type mentions.
///
/// The public operators ask for no `'static`, so that a closure that borrows a variable reaches
/// their assertion, which names the cure. The borrow checker would only advise `move`.
///
/// # Panics
/// If `closure` has a size.
pub fn detach<F: Copy + Send + Sync>(_closure: F) -> impl Fn() -> F + Copy + Send + Sync + 'static {
    assert_eq!(size_of::<F>(), 0, "a shipped closure captures nothing");
    // SAFETY: as in `enter`. With no bytes it holds no reference that could dangle.
    || unsafe { mem::zeroed() }
}

impl Code {
    pub(crate) fn load(&self) -> Loaded {
        let address = std::ptr::with_exposed_provenance::<()>(anchor().wrapping_add(self.offset));
        // SAFETY: a `Code` is made by `Operator::new`, here or in the master. An executor takes
        // plans only from its own authenticated master, which has checked that both run the same
        // binary. So this is the address of some `enter::<F>`, whose type is `Entry`.
        let entry = unsafe { mem::transmute::<*const (), Entry>(address) };
        entry(&self.args)
    }
}

fn enter<F: Fn(&[u8]) -> Loaded + Copy>(args: &[u8]) -> Loaded {
    // SAFETY: this function's address is taken only in `Operator::new`, which was given an `F` and
    // saw that it has no size. So the type is inhabited, its one value has no bytes, and since it
    // is `Copy` and `Send`, one more of it on any thread breaks nothing.
    let load: F = unsafe { mem::zeroed() };
    load(args)
}

/// A static has one address in a binary, which a function need not.
fn anchor() -> usize {
    static ANCHOR: u8 = 0;
    (&raw const ANCHOR).expose_provenance()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_closure_is_called_with_its_arguments_after_the_wire() {
        let double = |len: usize| len * 2;
        let operator = Operator::new(move |args| Box::new(double(args.len())), "abc".into());
        let code: Code = postcard::from_bytes(&postcard::to_stdvec(&operator.0).unwrap()).unwrap();
        assert_eq!(code.load().downcast_ref(), Some(&6usize));
    }
}
