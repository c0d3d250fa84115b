//! Fields that are kept in the names of a file's folders, as Hive does: `day=2026-01-31/`.

use std::fmt::{self, Formatter, Write};
use std::path::Path;

use percent_encoding::percent_decode;
use serde::de::value::StrDeserializer;
use serde::de::{DeserializeSeed, Error, MapAccess, Visitor};
use serde::{Deserializer, Serialize, forward_to_deserialize_any};

use super::{Cell, EachField, Flaw, Null, Shape, alike, each_field, shown, spell};

const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// What DuckDB has written in its place.
const DUCKDB_NULL: &str = "NULL";

/// The fields that one file's folders give to each of its records.
#[derive(Clone, Default)]
pub(in crate::io) struct FolderFields(Vec<FolderField>);

#[derive(Clone)]
struct FolderField {
    name: String,
    text: String,
    null: Null,
}

impl FolderFields {
    /// Those on the way to `file` that a record of this shape has a place for. Of two folders for
    /// one field, the inner counts.
    pub(in crate::io) fn of(file: &Path, shape: &Shape) -> Self {
        let mut found = Vec::<FolderField>::new();
        for folder in file.iter().rev().skip(1).map(|name| name.as_encoded_bytes()) {
            let Some(at) = memchr::memchr(b'=', folder) else { continue };
            let decoded = |bytes| percent_decode(bytes).decode_utf8_lossy().into_owned();
            let (key, value) = (decoded(&folder[..at]), &folder[at + 1..]);
            let names =
                || shape.fields().iter().flat_map(|at| at.0.iter().map(move |name| (at, name)));
            let exact = names().find(|(_, name)| **name == key);
            let name = match exact.or_else(|| names().find(|(_, name)| alike(name, &key))) {
                Some((field, _)) => field.name().to_owned(),
                None if *shape == Shape::Map => key,
                None => continue,
            };
            let null = match str::from_utf8(value) {
                Ok(HIVE_NULL) => Null::Yes,
                Ok(DUCKDB_NULL) => Null::Maybe,
                _ => Null::No,
            };
            if !found.iter().any(|inner| inner.name == name) {
                found.insert(0, FolderField { name, text: decoded(value), null });
            }
        }
        Self(found)
    }

    /// Their names: for a struct, each as [`Field::name`](super::Field::name) gives it.
    pub(in crate::io) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|field| &*field.name)
    }

    /// Leaves one out. A column that the file has itself goes before a folder.
    pub(in crate::io) fn remove(&mut self, name: &str) {
        self.0.retain(|field| field.name != name);
    }

    /// The value of the one at this place among the [`names`](Self::names).
    pub(in crate::io) fn value<'de, S: DeserializeSeed<'de>>(
        &self,
        at: usize,
        seed: S,
    ) -> Result<S::Value, Flaw> {
        let FolderField { name, text, null } = &self.0[at];
        seed.deserialize(Cell::new(text, *null)).map_err(|flaw| {
            Flaw::new(format_args!("the folder {}: {flaw}", shown(&format!("{name}={text}"))))
        })
    }

    /// A format's record, which must be a struct or a map, with these too.
    #[cfg_attr(not(feature = "parquet"), allow(dead_code, reason = "only Parquet needs it"))]
    pub(in crate::io) fn added_to<D>(&self, record: D) -> Added<'_, D> {
        Added { inner: record, folders: self, given: None }
    }
}

/// A deserializer, its visitor or its map, with a file's folders added.
pub(in crate::io) struct Added<'a, I> {
    inner: I,
    folders: &'a FolderFields,
    /// The folder whose name a map has given last.
    given: Option<usize>,
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Added<'_, D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_map(self.folders.added_to(visitor))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.inner.deserialize_struct(name, fields, self.folders.added_to(visitor))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Added<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<V::Value, M::Error> {
        self.inner.visit_map(self.folders.added_to(map))
    }
}

impl<'de, M: MapAccess<'de>> MapAccess<'de> for Added<'_, M> {
    type Error = M::Error;

    // The folders come first: a seed that the inner map has been given can't be had back.
    #[inline]
    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, M::Error> {
        let at = *self.given.insert(self.given.map_or(0, |last| last + 1));
        match self.folders.0.get(at) {
            Some(field) => seed.deserialize(StrDeserializer::new(&field.name)).map(Some),
            None => self.inner.next_key_seed(seed),
        }
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, M::Error> {
        match self.given.filter(|&at| at < self.folders.0.len()) {
            Some(at) => self.folders.value(at, seed).map_err(M::Error::custom),
            None => self.inner.next_value_seed(seed),
        }
    }
}

/// The folders for a record, by its fields of these names: `day=2026-01-31/city=Oslo`.
pub(in crate::io) fn folder_of(record: &impl Serialize, keys: &[String]) -> Result<String, Flaw> {
    let mut picked = Picked { keys, values: vec![None; keys.len()] };
    each_field(record, &mut picked)?;
    picked.folder()
}

struct Picked<'a> {
    keys: &'a [String],
    /// For each key that was met, its text unless it is null.
    values: Vec<Option<Option<String>>>,
}

impl EachField for Picked<'_> {
    fn field<V: Serialize + ?Sized>(&mut self, name: &'static str, value: &V) -> Result<(), Flaw> {
        if let Some(at) = self.keys.iter().position(|key| key == name) {
            let mut text = String::new();
            self.values[at] = Some(spell(value, &mut text)?.then_some(text));
        }
        Ok(())
    }
}

impl Picked<'_> {
    fn folder(self) -> Result<String, Flaw> {
        let mut folder = String::new();
        for (key, value) in self.keys.iter().zip(self.values) {
            let unsaved = || {
                format!("no field is saved as `{key}`: give `partition_by` its name, not an alias")
            };
            if !folder.is_empty() {
                folder.push('/');
            }
            // Readers pass over a name that begins so.
            escape(key, key.starts_with(['.', '_']), &mut folder);
            folder.push('=');
            match value.ok_or_else(|| Flaw::new(unsaved()))? {
                None => folder.push_str(HIVE_NULL),
                Some(text) => {
                    let like_null = text == HIVE_NULL || text.eq_ignore_ascii_case(DUCKDB_NULL);
                    escape(&text, like_null, &mut folder);
                }
            }
        }
        Ok(folder)
    }
}

/// Escapes what Hive does, and what a path of ours gives a meaning. Letters beyond ASCII stay,
/// since Spark would take each escaped byte for a letter.
fn escape(text: &str, first_too: bool, out: &mut String) {
    for (at, letter) in text.char_indices() {
        match letter.is_ascii_control()
            || "\"#%'*,/:=?[\\]^{}".contains(letter)
            || at == 0 && first_too
        {
            true => write!(out, "%{:02X}", u32::from(letter)).expect("a string takes any text"),
            false => out.push(letter),
        }
    }
}
