//! What a record type is made of, as its `Deserialize` tells.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use serde::de::value::StrDeserializer;
use serde::de::{DeserializeOwned, DeserializeSeed, MapAccess, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use super::{Flaw, shown};

/// The outermost layer of a type, beneath any newtypes.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::io) enum Shape {
    Struct(Vec<Field>),
    Tuple(usize),
    List,
    Map,
    /// A number, a text, an `Option` or an enum.
    Single,
}

/// A struct's field, by its name and its aliases. serde doesn't tell which is which.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::io) struct Field(pub(in crate::io) &'static [&'static str]);

impl Shape {
    pub(in crate::io) fn of<T: DeserializeOwned>() -> Self {
        Self::probed(|probe| drop(T::deserialize(probe)))
    }

    fn probed(show: fn(Probe<'_>)) -> Self {
        let ask = |key| {
            let mut seen = Seen { shape: Self::Single, names: &[], key, meaning: None };
            show(Probe(&mut seen));
            seen
        };
        let Seen { shape, names, meaning: unknown, .. } = ask("\0");
        let Self::Struct(_) = shape else { return shape };
        // serde lists a field's aliases next to its name, and reads them all as one variant of an
        // enum. A type that tells keys apart in another way is taken to have no aliases.
        let same = |one: &&'static str, other: &&'static str| {
            let meaning = ask(one).meaning;
            meaning != unknown && meaning == ask(other).meaning
        };
        Self::Struct(names.chunk_by(same).map(Field).collect())
    }

    /// Its named fields, if it has any.
    pub(in crate::io) fn fields(&self) -> &[Field] {
        if let Self::Struct(fields) = self { fields } else { &[] }
    }
}

impl Field {
    /// A name that its type knows it by.
    pub(in crate::io) fn name(self) -> &'static str {
        self.0[0]
    }

    /// Which of these columns is its own: the one of just its name, or else the one that is
    /// [`alike`] and not the very name of another of `all`. Two of a kind are an error.
    pub(in crate::io) fn find(
        self,
        all: &[Self],
        columns: &[impl AsRef<str>],
    ) -> Result<Option<usize>, Flaw> {
        let columns: Vec<&str> = columns.iter().map(AsRef::as_ref).collect();
        let exact = |column: &str| self.0.contains(&column);
        let loose = |column: &str| {
            self.0.iter().any(|name| alike(name, column))
                && !all.iter().any(|other| other.0.contains(&column))
        };
        for fits in [&exact as &dyn Fn(&str) -> bool, &loose] {
            let mut found = (0..columns.len()).filter(|&at| fits(columns[at]));
            match (found.next(), found.next()) {
                (None, _) => {}
                (only, None) => return Ok(only),
                (Some(one), Some(other)) => {
                    return Err(Flaw::new(format_args!(
                        "the columns {} ({}) and {} ({}) both stand for the field {self}: rename one",
                        one + 1,
                        shown(columns[one]),
                        other + 1,
                        shown(columns[other]),
                    )));
                }
            }
        }
        Ok(None)
    }
}

impl std::fmt::Display for Field {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}`", self.0.join("` or `"))
    }
}

/// Whether two names differ only in letter case, spaces, hyphens and underscores. One at the
/// start counts, since `_id` is often another thing than `id`.
pub(in crate::io) fn alike(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        let counts = |&letter: &char| !(letter.is_whitespace() || matches!(letter, '-' | '_'));
        name.chars().filter(counts).flat_map(char::to_lowercase)
    }
    letters(one).eq(letters(other)) && one.starts_with('_') == other.starts_with('_')
}

struct Seen {
    shape: Shape,
    names: &'static [&'static str],
    /// The key that a struct is offered, and what it took that for.
    key: &'static str,
    meaning: Option<u64>,
}

/// Notes what a type asks for, and gives it nothing.
struct Probe<'a>(&'a mut Seen);

impl Probe<'_> {
    fn saw<T>(self, shape: Shape) -> Result<T, Flaw> {
        self.0.shape = shape;
        Err(Flaw::new(""))
    }
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Flaw;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Flaw> {
        self.saw(Shape::Single)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Flaw> {
        self.saw(Shape::List)
    }

    fn deserialize_map<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Flaw> {
        self.saw(Shape::Map)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, _: V) -> Result<V::Value, Flaw> {
        self.saw(Shape::Tuple(len))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        len: usize,
        _: V,
    ) -> Result<V::Value, Flaw> {
        self.saw(Shape::Tuple(len))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Flaw> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Flaw> {
        (self.0.shape, self.0.names) = (Shape::Struct(Vec::new()), names);
        visitor.visit_map(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct enum identifier ignored_any
    }
}

impl<'de> MapAccess<'de> for Probe<'_> {
    type Error = Flaw;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Flaw> {
        let key = seed.deserialize(StrDeserializer::<Flaw>::new(self.0.key))?;
        self.0.meaning = Some(FixedState::default().hash_one(std::mem::discriminant(&key)));
        Err(Flaw::new(""))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, _: V) -> Result<V::Value, Flaw> {
        Err(Flaw::new(""))
    }
}
