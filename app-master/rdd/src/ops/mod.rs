//! The transformations. A public method ships its closure and passes it to a private one, which
//! `With` shares.

mod by_key;
mod combining;
mod emit;
mod join;
mod narrow;
mod pairs;
mod pipe;
mod regroup;
mod sample;
mod sort;
mod with;

pub use emit::Emitter;
pub use sort::Order;
pub use with::With;
