//! The members of a JSON object.

use std::borrow::Cow;
use std::fmt::{self, Formatter};

use serde::de::{DeserializeSeed, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::value::Json;
use crate::io::fields::{Cell, Flaw, Null, alike};

/// A JSON string, which is copied only if it has escapes.
#[derive(Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub(super) Cow<'a, str>);

/// An object's keys and the text of its values, in order.
#[derive(Default)]
pub(super) struct Pairs<'a>(Vec<(Cow<'a, str>, Value<'a>)>);

impl Pairs<'_> {
    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| &**key)
    }
}

#[derive(Clone, Copy)]
enum Value<'a> {
    Own(&'a RawValue),
    Folder(usize),
}

impl<'a> Deserialize<'a> for Pairs<'a> {
    fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self(Vec::with_capacity(16)))
    }
}

impl<'a> Visitor<'a> for Pairs<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some((Text(key), value)) = map.next_entry()? {
            self.0.push((key, Value::Own(value)));
        }
        Ok(self)
    }
}

pub(super) struct Members<'a> {
    object: Json<'a>,
    pairs: Vec<(Cow<'a, str>, Value<'a>)>,
    given: usize,
}

impl<'a> Members<'a> {
    pub(super) fn new(object: Json<'a>, Pairs(pairs): Pairs<'a>) -> Self {
        Self { object, pairs, given: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.pairs.len()
    }

    /// Respells each key that is only [`alike`] to one of `names`, unless another key is that name.
    pub(super) fn named(mut self, names: &'static [&'static str]) -> Self {
        let is_exact = |at, key: &str| names.get(at) == Some(&key) || names.contains(&key);
        if self.pairs.iter().enumerate().all(|(at, (key, _))| is_exact(at, key)) {
            return self;
        }
        let absent = names.iter().filter(|&name| !self.pairs.iter().any(|(key, _)| key == name));
        for name in absent.collect::<Vec<_>>() {
            // If there are two, the type refuses them as duplicates.
            let keys = self.pairs.iter_mut().map(|(key, _)| key);
            keys.filter(|key| alike(name, key) && !names.contains(&&***key))
                .for_each(|key| *key = (*name).into());
        }
        self
    }

    /// Adds what a record's folders give and it lacks.
    pub(super) fn with_folders(mut self) -> Self {
        let Some((folders, fields)) = self.object.folders else { return self };
        for (at, name) in folders.names().enumerate() {
            let aliases =
                fields.iter().find(|field| field.name() == name).map_or(&[][..], |field| field.0);
            if !self.pairs.iter().any(|(key, _)| key == name || aliases.contains(&&**key)) {
                self.pairs.push((name.into(), Value::Folder(at)));
            }
        }
        self
    }
}

impl<'de> MapAccess<'de> for Members<'_> {
    type Error = Flaw;

    #[inline]
    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Flaw> {
        let pair = self.pairs.get(self.given);
        pair.map(|(key, _)| seed.deserialize(Cell::new(key, Null::No))).transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Flaw> {
        let (key, value) = &self.pairs[self.given];
        self.given += 1;
        match (*value, self.object.folders) {
            (Value::Own(value), _) => {
                seed.deserialize(self.object.inner(value)).map_err(|flaw| flaw.within(key))
            }
            (Value::Folder(at), folders) => folders.expect("it came from them").0.value(at, seed),
        }
    }
}
