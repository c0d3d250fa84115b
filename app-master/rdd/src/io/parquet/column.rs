//! Decoded columns, checked against the types that are to take them.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Field};

use super::types::{Member, Type};
use super::values::Values;
use crate::io::fields::{Flaw, shown};

pub(super) struct Column {
    /// The array, if any of it is null.
    pub(super) nulls: Option<ArrayRef>,
    pub(super) values: Values,
}

/// A column of a file or a struct.
pub(super) struct Child {
    /// Its place among those that were decoded.
    pub(super) at: usize,
    pub(super) name: String,
    /// What the type calls it.
    pub(super) key: String,
    pub(super) column: Column,
}

/// One of the columns that a type takes: its place, the type's name for it, and its own type.
pub(super) type Wanted<'a> = (usize, String, &'a Type);

const ANY: &Type = &Type::Any("");

/// Which of the columns of these `names` a struct, a tuple or a map takes. A field with no column
/// is an error unless it `may_lack` one.
pub(super) fn wanted<'a>(
    of: &'a Type,
    names: &[&str],
    may_lack: &dyn Fn(&Member) -> bool,
) -> Result<Vec<Wanted<'a>>, Flaw> {
    let all = |of: &dyn Fn(usize) -> &'a Type| {
        Ok(names.iter().enumerate().map(|(at, name)| (at, (*name).into(), of(at))).collect())
    };
    let listed = || names.iter().map(|name| shown(name).to_string()).collect::<Vec<_>>().join(", ");
    match of {
        Type::Struct(members) => {
            let (fields, mut found): (Vec<_>, _) =
                (members.iter().map(|member| member.field).collect(), Vec::new());
            for member in members {
                match member.field.find(&fields, names)? {
                    Some(at) => found.push((at, member.field.name().into(), &member.of)),
                    None if may_lack(member) => {}
                    None => {
                        return Err(Flaw::new(format_args!(
                            "it has no column for the field {}, only {}. Rename the field, or make \
                             it an `Option` and say `Files::allow_missing_columns`",
                            member.field,
                            listed()
                        )));
                    }
                }
            }
            Ok(found)
        }
        Type::Tuple(items) if items.len() == names.len() => all(&|at| &items[at]),
        Type::Map(_, value) => all(&|_| value),
        Type::Any(_) => all(&|_| ANY),
        _ if names.len() == 1 && !matches!(of, Type::Tuple(_)) => all(&|_| of),
        _ => Err(Flaw::new(format_args!(
            "{} can't hold its {} columns, {}. A struct takes just those that it names",
            of.describe(),
            names.len(),
            listed()
        ))),
    }
}

impl Child {
    pub(super) fn bind(
        (at, key, of): Wanted<'_>,
        field: &Field,
        array: &ArrayRef,
        lenient: bool,
    ) -> Result<Self, Flaw> {
        let name = field.name().clone();
        let column = Column::bind(of, field, array, lenient).map_err(|flaw| flaw.within(&name))?;
        Ok(Self { at, name, key, column })
    }
}

impl Column {
    /// Fails unless `of` can take such values without loss. If `lenient`, structs may lack fields.
    fn bind(of: &Type, field: &Field, array: &ArrayRef, lenient: bool) -> Result<Self, Flaw> {
        let of = of.present();
        let mismatch = |(holds, cure): (&str, &str)| {
            let is = of.describe();
            Flaw::new(format_args!(
                "it holds {holds}, but the field is {is}: make the field {cure}"
            ))
        };
        let values = match array.data_type() {
            DataType::List(item) => {
                let of = match of {
                    Type::List(item) => item,
                    // Each item's own type then checks each value.
                    Type::Tuple(_) | Type::Any(_) => ANY,
                    _ => return Err(mismatch(("lists", "a `Vec`"))),
                };
                let list = array.as_list();
                let items = Self::bind(of, item, list.values(), lenient);
                Values::List(list.clone(), items.map_err(|flaw| flaw.within("[]"))?.into())
            }
            DataType::Map(..) => {
                let (key, value) = match of {
                    Type::Map(key, value) => (&**key, &**value),
                    Type::Any(_) => (ANY, ANY),
                    _ => return Err(mismatch(("maps", "a `HashMap` or a `BTreeMap`"))),
                };
                let (map, entries) = (array.as_map(), array.as_map().entries());
                let side = |at: usize, of, name| {
                    Self::bind(of, &entries.fields()[at], entries.column(at), lenient)
                        .map_err(|flaw| flaw.within(name))
                };
                Values::Map(map.clone(), [side(0, key, "key")?, side(1, value, "value")?].into())
            }
            DataType::Struct(fields) => {
                if matches!(of, Type::Scalar(_) | Type::List(_)) {
                    return Err(mismatch(("structs", "a struct")));
                }
                let names: Vec<_> = fields.iter().map(|field| field.name().as_str()).collect();
                let children = wanted(of, &names, &|_| lenient)?.into_iter().map(|one| {
                    let (field, array) = (&fields[one.0], array.as_struct().column(one.0));
                    Child::bind(one, field, array, lenient)
                });
                Values::Struct(children.collect::<Result<_, _>>()?)
            }
            _ => {
                let values = Values::scalars(field, array)?;
                if !values.suit(of) {
                    let (holds, cure) = values.describe();
                    return Err(mismatch((&holds, &cure)));
                }
                values
            }
        };
        Ok(Self { nulls: (array.null_count() > 0).then(|| array.clone()), values })
    }

    /// Appends whether each of the leaves beneath this column, of that type, is read.
    pub(super) fn mark_leaves(&self, of: &DataType, read: &mut Vec<bool>) {
        match (&self.values, of) {
            (Values::List(_, items), DataType::List(item)) => {
                items.mark_leaves(item.data_type(), read);
            }
            (Values::Struct(children), DataType::Struct(fields)) if !children.is_empty() => {
                for (at, field) in fields.iter().enumerate() {
                    match children.iter().find(|child| child.at == at) {
                        Some(child) => child.column.mark_leaves(field.data_type(), read),
                        None => read.extend((0..leaves(field.data_type())).map(|_| false)),
                    }
                }
            }
            _ => read.extend((0..leaves(of)).map(|_| true)),
        }
    }
}

fn leaves(of: &DataType) -> usize {
    match of {
        DataType::List(inner) | DataType::Map(inner, _) => leaves(inner.data_type()),
        DataType::Struct(fields) => fields.iter().map(|field| leaves(field.data_type())).sum(),
        _ => 1,
    }
}
