//! The columns that a record type is saved as.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit};
use serde::Serialize;

use super::types::{Scalar, Type};
use crate::io::fields::{EachField, Flaw, each_field};
use crate::values::Kind;

/// Whether a record is one column, and not a row of them.
pub(super) fn is_single(record: &Type) -> bool {
    matches!(record, Type::Scalar(_) | Type::Option(_) | Type::List(_))
}

/// Those of a record, but for the fields that name folders.
pub(super) fn columns(record: &Type, in_folders: &[String]) -> Result<Fields, Flaw> {
    match record {
        _ if is_single(record) => Ok(vec![column("value", record)?].into()),
        Type::Map(..) => Err(Flaw::new(
            "a map, or a struct with `flatten`, has no fixed columns: map it to a plain struct",
        )),
        Type::Any(why) => Err(Flaw::new(why)),
        _ => members(record, in_folders),
    }
}

/// A tuple's items have Spark's names: `_1`, `_2`.
fn members(of: &Type, without: &[String]) -> Result<Fields, Flaw> {
    let named: Vec<(String, &Type)> = match of {
        Type::Struct(members) => members.iter().map(|at| (at.name.to_owned(), &at.of)).collect(),
        Type::Tuple(items) => (1..).map(|at| format!("_{at}")).zip(items).collect(),
        _ => Vec::new(),
    };
    if named.is_empty() {
        return Err(Flaw::new("it has no fields: leave it out"));
    }
    let kept = named.iter().filter(|(name, _)| !without.contains(name));
    kept.map(|(name, of)| column(name, of).map_err(|flaw| flaw.within(name))).collect()
}

fn column(name: &str, of: &Type) -> Result<FieldRef, Flaw> {
    let (of, nullable) = if let Type::Option(inner) = of { (&**inner, true) } else { (of, false) };
    let data = match of {
        Type::Scalar(of) => scalar(*of)?,
        Type::List(item) => DataType::List(column("element", item).map_err(|at| at.within("[]"))?),
        Type::Map(key, _) if matches!(**key, Type::Option(_)) => {
            return Err(Flaw::new("a map's keys can't be null: use a list of pairs"));
        }
        Type::Map(key, value) => {
            let side = |name, of| column(name, of).map_err(|flaw| flaw.within(name));
            let entry = DataType::Struct([side("key", key)?, side("value", value)?].into());
            DataType::Map(Arc::new(Field::new("key_value", entry, false)), false)
        }
        Type::Struct(_) | Type::Tuple(_) => DataType::Struct(members(of, &[])?),
        Type::Option(_) => {
            return Err(Flaw::new("a column has one kind of null: use one `Option`"));
        }
        Type::Any(why) => return Err(Flaw::new(why)),
    };
    Ok(Arc::new(Field::new(name, data, nullable)))
}

fn scalar(of: Scalar) -> Result<DataType, Flaw> {
    use DataType as D;
    Ok(match of {
        Scalar::Bool => D::Boolean,
        Scalar::Integer { signed, bits } => {
            let all = [
                [D::UInt8, D::UInt16, D::UInt32, D::UInt64],
                [D::Int8, D::Int16, D::Int32, D::Int64],
            ];
            let sized = all[usize::from(signed)].get((bits / 8).ilog2() as usize).cloned();
            sized.ok_or_else(|| Flaw::new("Parquet has no 128-bit integers: use a `Decimal<0>`"))?
        }
        Scalar::Float { bits: 32 } => D::Float32,
        Scalar::Float { .. } => D::Float64,
        Scalar::Text | Scalar::Enum { has_data: false } => D::Utf8,
        Scalar::Bytes => D::Binary,
        Scalar::Value(Kind::Date) => D::Date32,
        Scalar::Value(Kind::Timestamp) => D::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        Scalar::Value(Kind::Decimal(scale)) => D::Decimal128(38, scale as i8),
        Scalar::Enum { has_data: true } => {
            return Err(Flaw::new(
                "Parquet has no enums with data: map it to a struct of `Option`s",
            ));
        }
    })
}

/// Fails on a field that `Serialize` gives and `Deserialize` never told of, which would be dropped.
pub(super) struct Known<'a>(pub(super) &'a Type, pub(super) usize);

impl Known<'_> {
    /// Whether there is a struct within it, at any depth.
    pub(super) fn has_structs(of: &Type) -> bool {
        let any = |of: &Type| matches!(of, Type::Struct(_)) || Self::has_structs(of);
        match of {
            Type::Option(inner) | Type::List(inner) => any(inner),
            Type::Struct(members) => members.iter().any(|member| any(&member.of)),
            Type::Tuple(items) => items.iter().any(any),
            _ => false,
        }
    }
}

impl EachField for Known<'_> {
    fn field<V: Serialize + ?Sized>(&mut self, name: &'static str, value: &V) -> Result<(), Flaw> {
        self.1 += 1;
        let inner = match self.0 {
            Type::Struct(members) if !name.is_empty() => {
                let member = members.iter().find(|member| member.name == name).ok_or_else(|| {
                    Flaw::new(
                        "it is serialized, but not deserialized by this name, so its type is not \
                         known: give it one name, and skip it both ways or neither",
                    )
                });
                Some(&member?.of)
            }
            Type::Tuple(items) => items.get(self.1 - 1),
            Type::Option(inner) | Type::List(inner) => Some(&**inner),
            _ => None,
        };
        match inner.filter(|of| matches!(of, Type::Struct(_)) || Self::has_structs(of)) {
            Some(of) => each_field(&value, &mut Known(of, 0)),
            None => Ok(()),
        }
    }
}
