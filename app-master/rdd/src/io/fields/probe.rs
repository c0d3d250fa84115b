//! A deserializer that goes down one path of a type, and notes what is asked of it there.

use std::any::type_name;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt::{self, Display};
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor};

use crate::values::Kind;

/// To get past a map's key or a tuple's first item, a value must be made up. Types that parse a
/// text are offered these in turn.
const TEXTS: [&str; 9] = [
    "1",
    "1.1.1.1",
    "::1",
    "1.1.1.1:1",
    "2000-01-01",
    "00:00:00",
    "2000-01-01T00:00:00",
    "2000-01-01T00:00:00Z",
    "00000000-0000-0000-0000-000000000000",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::io) enum Scalar {
    Bool,
    Integer { signed: bool, bits: u8 },
    Float { bits: u8 },
    Text,
    Bytes,
    Enum { has_data: bool },
    Value(Kind),
}

#[derive(Clone, Copy)]
pub(in crate::io) enum Layer {
    Scalar(Scalar),
    Option,
    List,
    Map,
    Tuple(usize),
    Struct(&'static [&'static str]),
    /// With so many variants.
    Enum(usize),
    Unit,
    Any,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::io) enum Goal {
    Layer,
    /// The name of the field at the path's end, which serde tells when it is given twice.
    Name,
}

#[derive(Clone, Copy, Default)]
pub(in crate::io) struct Seen {
    /// With the name of its visitor's type.
    pub(in crate::io) layer: Option<(Layer, &'static str)>,
    /// What the last struct on the path took its key for.
    pub(in crate::io) key: Option<u64>,
    pub(in crate::io) name: Option<&'static str>,
}

pub(in crate::io) struct Prober {
    show: fn(Probe<'_>),
    seen: Cell<Seen>,
    /// How many of the texts each visitor has refused.
    refused: RefCell<HashMap<&'static str, usize>>,
    again: Cell<bool>,
}

impl Prober {
    pub(in crate::io) fn new(show: fn(Probe<'_>)) -> Self {
        Self { show, seen: Cell::default(), refused: RefCell::default(), again: Cell::new(false) }
    }

    pub(in crate::io) fn ask(&self, path: &[usize], goal: Goal) -> Seen {
        loop {
            (self.show)(Probe { prober: self, path: Some(path), goal });
            let seen = self.seen.take();
            if !self.again.take() {
                return seen;
            }
        }
    }

    fn note(&self, change: impl FnOnce(&mut Seen)) {
        let mut seen = self.seen.get();
        change(&mut seen);
        self.seen.set(seen);
    }
}

/// Some value of the type, unless it refuses all that are offered.
pub(in crate::io) fn made_up<T: de::DeserializeOwned>() -> Option<T> {
    let prober = Prober::new(|_| ());
    loop {
        let value = T::deserialize(Probe { prober: &prober, path: None, goal: Goal::Layer });
        if value.is_ok() || !prober.again.take() {
            return value.ok();
        }
    }
}

/// The end of a probe, with the name of a field that was given twice.
#[derive(Debug)]
pub(in crate::io) struct Stop(Option<&'static str>);

impl Display for Stop {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a probe has no value")
    }
}

impl std::error::Error for Stop {}

impl de::Error for Stop {
    fn custom<T: Display>(_: T) -> Self {
        Self(None)
    }

    fn duplicate_field(name: &'static str) -> Self {
        Self(Some(name))
    }
}

#[derive(Clone, Copy)]
pub(in crate::io) struct Probe<'a> {
    prober: &'a Prober,
    /// The rest of the way, by the places of items, fields and variants. Off it, values are made up.
    path: Option<&'a [usize]>,
    goal: Goal,
}

impl<'a> Probe<'a> {
    /// Stops at the path's end. Before it, gives the next step.
    fn meet(self, layer: Layer, visitor: &'static str) -> Result<Option<usize>, Stop> {
        match self.path {
            Some([]) => {
                self.prober.note(|seen| seen.layer = Some((layer, visitor)));
                Err(Stop(None))
            }
            path => Ok(path.map(|path| path[0])),
        }
    }

    fn inner(self, step: usize) -> Self {
        let path = self.path.and_then(|path| path.strip_prefix(&[step]));
        Self { path: path.filter(|rest| self.goal == Goal::Layer || !rest.is_empty()), ..self }
    }

    fn items(self, length: usize, key: Option<&'static str>) -> Items<'a> {
        Items { probe: self, next: 0, length, key }
    }

    fn text<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        let refused = self.prober.refused.borrow().get(type_name::<V>()).copied().unwrap_or(0);
        visitor.visit_str(TEXTS.get(refused).ok_or(Stop(None))?).inspect_err(|_| {
            self.prober.refused.borrow_mut().insert(type_name::<V>(), refused + 1);
            self.prober.again.set(true);
        })
    }
}

/// Each method meets a layer, and then goes on as its expression says.
macro_rules! layers {
    ($this:ident, $step:ident, $visitor:ident;
     $($($method:ident($($name:tt: $type:ty),*))|+ => $layer:expr, $next:expr;)*) => {$($(
        fn $method<V>(self, $($name: $type,)* $visitor: V) -> Result<V::Value, Stop>
        where
            V: Visitor<'de>,
        {
            let ($this, $step) = (self, self.meet($layer, type_name::<V>())?);
            let _ = ($this, $step);
            $next
        }
    )+)*};
}

const fn integer(signed: bool, bits: u8) -> Layer {
    Layer::Scalar(Scalar::Integer { signed, bits })
}

type Names = &'static [&'static str];

impl<'de> de::Deserializer<'de> for Probe<'_> {
    type Error = Stop;

    layers! { this, step, visitor;
        deserialize_bool() => Layer::Scalar(Scalar::Bool), visitor.visit_bool(true);
        deserialize_i8() => integer(true, 8), visitor.visit_i8(1);
        deserialize_i16() => integer(true, 16), visitor.visit_i16(1);
        deserialize_i32() => integer(true, 32), visitor.visit_i32(1);
        deserialize_i64() => integer(true, 64), visitor.visit_i64(1);
        deserialize_i128() => integer(true, 128), visitor.visit_i128(1);
        deserialize_u8() => integer(false, 8), visitor.visit_u8(1);
        deserialize_u16() => integer(false, 16), visitor.visit_u16(1);
        deserialize_u32() => integer(false, 32), visitor.visit_u32(1);
        deserialize_u64() => integer(false, 64), visitor.visit_u64(1);
        deserialize_u128() => integer(false, 128), visitor.visit_u128(1);
        deserialize_f32() => Layer::Scalar(Scalar::Float { bits: 32 }), visitor.visit_f32(1.0);
        deserialize_f64() => Layer::Scalar(Scalar::Float { bits: 64 }), visitor.visit_f64(1.0);
        deserialize_char() | deserialize_str() | deserialize_string() | deserialize_identifier()
            => Layer::Scalar(Scalar::Text), this.text(visitor);
        deserialize_bytes() | deserialize_byte_buf()
            => Layer::Scalar(Scalar::Bytes), visitor.visit_bytes(b"");
        deserialize_unit() | deserialize_unit_struct(_: &'static str)
            => Layer::Unit, visitor.visit_unit();
        deserialize_any() | deserialize_ignored_any() => Layer::Any, this.text(visitor);
        deserialize_option() => Layer::Option, match step {
            Some(_) => visitor.visit_some(this.inner(0)),
            None => visitor.visit_none(),
        };
        deserialize_seq() => Layer::List, visitor.visit_seq(this.items(step.map_or(0, |_| 1), None));
        deserialize_map() => Layer::Map, visitor.visit_map(this.items(step.map_or(0, |_| 1), None));
        deserialize_tuple(length: usize) | deserialize_tuple_struct(_: &'static str, length: usize)
            => Layer::Tuple(length), visitor.visit_seq(this.items(length, None));
        deserialize_struct(_: &'static str, names: Names) => Layer::Struct(names), match step {
            Some(at) => {
                let items = this.items(2, Some(names.get(at).unwrap_or(&"\0")));
                let name = |stop: &Stop| this.prober.note(|seen| seen.name = seen.name.or(stop.0));
                visitor.visit_map(items).inspect_err(name)
            }
            None => visitor.visit_seq(this.items(names.len(), None)),
        };
        deserialize_enum(_: &'static str, names: Names) => Layer::Enum(names.len()), {
            let name = names.get(step.unwrap_or(0)).ok_or(Stop(None))?;
            visitor.visit_enum(this.inner(step.unwrap_or(0)).items(0, Some(name)))
        };
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        let Some(kind) = Kind::of(name) else { return visitor.visit_newtype_struct(self) };
        self.meet(Layer::Scalar(Scalar::Value(kind)), name)?;
        visitor.visit_i128(1)
    }
}

/// The items of a list or a tuple, a map's entry, a struct's field of this key, or that variant.
struct Items<'a> {
    probe: Probe<'a>,
    next: usize,
    length: usize,
    key: Option<&'static str>,
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Stop;

    fn next_element_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Stop>
    where
        S: DeserializeSeed<'de>,
    {
        self.next += 1;
        let item = || seed.deserialize(self.probe.inner(self.next - 1));
        (self.next <= self.length).then(item).transpose()
    }
}

impl<'de> MapAccess<'de> for Items<'_> {
    type Error = Stop;

    fn next_key_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Stop>
    where
        S: DeserializeSeed<'de>,
    {
        let Some(name) = self.key.filter(|_| self.next < self.length) else {
            return self.next_element_seed(seed);
        };
        self.next += 1;
        self.probe.prober.note(|seen| seen.key = None);
        let key = seed.deserialize(StrDeserializer::new(name))?;
        let meaning = FixedState::default().hash_one(std::mem::discriminant(&key));
        self.probe.prober.note(|seen| seen.key = Some(meaning));
        Ok(Some(key))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Stop> {
        let step = self.key.and(self.probe.path).map_or(1, |path| path[0]);
        seed.deserialize(self.probe.inner(step))
    }
}

impl<'de, 'a> EnumAccess<'de> for Items<'a> {
    type Error = Stop;
    type Variant = Probe<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Probe<'a>), Stop> {
        Ok((seed.deserialize(StrDeserializer::new(self.key.unwrap_or_default()))?, self.probe))
    }
}

/// Only a variant without data is of use, so no other is made up.
impl<'de> VariantAccess<'de> for Probe<'_> {
    type Error = Stop;

    fn unit_variant(self) -> Result<(), Stop> {
        self.meet(Layer::Unit, "").map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, _: S) -> Result<S::Value, Stop> {
        Err(Stop(None))
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, _: V) -> Result<V::Value, Stop> {
        Err(Stop(None))
    }

    fn struct_variant<V: Visitor<'de>>(self, _: Names, _: V) -> Result<V::Value, Stop> {
        Err(Stop(None))
    }
}
