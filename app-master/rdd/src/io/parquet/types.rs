//! A record type in full, as its `Deserialize` tells.

use serde::de::DeserializeOwned;

use crate::io::fields::Field;
pub(super) use crate::io::fields::probe::Scalar;
use crate::io::fields::probe::{Goal, Layer, Probe, Prober};

#[derive(Clone, Debug)]
pub(super) enum Type {
    Scalar(Scalar),
    Option(Box<Type>),
    List(Box<Type>),
    Map(Box<Type>, Box<Type>),
    Struct(Vec<Member>),
    Tuple(Vec<Type>),
    /// Read as whatever the file holds, and not saved, for this reason.
    Any(&'static str),
}

#[derive(Clone, Debug)]
pub(super) struct Member {
    pub(super) field: Field,
    /// The one of its names that is no alias.
    pub(super) name: &'static str,
    pub(super) of: Type,
}

impl Type {
    pub(super) fn of<T: DeserializeOwned>() -> Self {
        let show: fn(Probe<'_>) = |probe| drop(T::deserialize(probe));
        Tracer { prober: Prober::new(show), path: Vec::new(), outer: Vec::new() }.trace()
    }

    /// Without the `Option` around it.
    pub(super) fn present(&self) -> &Self {
        if let Self::Option(inner) = self { inner.present() } else { self }
    }

    pub(super) fn describe(&self) -> String {
        let named = match self.present() {
            Self::Scalar(Scalar::Integer { signed, bits }) => {
                return format!("{}{bits}", if *signed { "an i" } else { "a u" });
            }
            Self::Scalar(Scalar::Float { bits }) => return format!("an f{bits}"),
            Self::Scalar(Scalar::Value(kind)) => return format!("a {kind}"),
            Self::Tuple(items) => return format!("a tuple of {}", items.len()),
            Self::Scalar(Scalar::Bool) => "a bool",
            Self::Scalar(Scalar::Text) => "a string",
            Self::Scalar(Scalar::Bytes) => "bytes",
            Self::Scalar(Scalar::Enum { .. }) => "an enum",
            Self::List(_) => "a list",
            Self::Map(..) => "a map",
            Self::Struct(_) => "a struct",
            Self::Option(_) | Self::Any(_) => "of any type",
        };
        named.to_owned()
    }
}

/// Asks for each layer of a type in turn, so that one which refuses a made-up value hides no other.
struct Tracer {
    prober: Prober,
    path: Vec<usize>,
    /// The visitors of the layers on the path.
    outer: Vec<&'static str>,
}

impl Tracer {
    fn trace(&mut self) -> Type {
        let Some((layer, visitor)) = self.prober.ask(&self.path, Goal::Layer).layer else {
            return Type::Any(
                "its type can't be told without a value: use a struct's field for it",
            );
        };
        if self.outer.contains(&visitor) {
            return Type::Any("it contains itself, which no schema can say");
        }
        self.outer.push(visitor);
        let traced = match layer {
            Layer::Scalar(scalar) => Type::Scalar(scalar),
            Layer::Option => Type::Option(self.inner(0).into()),
            Layer::List => Type::List(self.inner(0).into()),
            Layer::Map => Type::Map(self.inner(0).into(), self.inner(1).into()),
            Layer::Tuple(length) => Type::Tuple((0..length).map(|at| self.inner(at)).collect()),
            Layer::Struct(names) => Type::Struct(self.members(names)),
            Layer::Enum(variants) => {
                let has_data = (0..variants).any(|at| self.within(at, Self::has_data));
                Type::Scalar(Scalar::Enum { has_data })
            }
            Layer::Unit => Type::Any("it holds nothing: leave it out"),
            Layer::Any => Type::Any(
                "it has no fixed type, as with `flatten`, a tagged enum or a JSON value: map it to \
                 a struct or a string",
            ),
        };
        self.outer.pop();
        traced
    }

    fn within<R>(&mut self, step: usize, ask: impl FnOnce(&mut Self) -> R) -> R {
        self.path.push(step);
        let answer = ask(self);
        self.path.pop();
        answer
    }

    fn inner(&mut self, step: usize) -> Type {
        self.within(step, Self::trace)
    }

    fn has_data(&mut self) -> bool {
        !matches!(self.prober.ask(&self.path, Goal::Layer).layer, Some((Layer::Unit, _)))
    }

    /// serde lists a field's aliases beside its name, and takes them all for the same key.
    fn members(&mut self, names: &'static [&'static str]) -> Vec<Member> {
        let mut ask = |at, goal| self.within(at, |this| this.prober.ask(&this.path, goal));
        let keys: Vec<_> = (0..names.len()).map(|at| ask(at, Goal::Layer).key).collect();
        let (mut members, mut first) = (Vec::new(), 0);
        // A type that reads its keys as strings gives them all one discriminant.
        let is_derived = keys.iter().any(|key| *key != keys[0]) || {
            let unknown = self.within(names.len(), |this| this.prober.ask(&this.path, Goal::Layer));
            Some(&unknown.key) != keys.first()
        };
        for same in keys.chunk_by(|one, other| is_derived && one == other) {
            let field = Field(&names[first..first + same.len()]);
            let name = match field.0 {
                [only] => Some(*only),
                _ => self.within(first, |this| this.prober.ask(&this.path, Goal::Name)).name,
            };
            let name = name.unwrap_or(field.name());
            members.push(Member { field, name, of: self.inner(first) });
            first += same.len();
        }
        members
    }
}
