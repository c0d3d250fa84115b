//! Which of a file's columns is which of a record's fields.

use super::Source;
use super::syntax::Row;
use crate::io::fields::{Field, FolderFields, Shape, shown};

/// How one file's rows become records.
pub(super) struct Columns {
    /// The names in the header, if there is one.
    pub(super) header: Vec<String>,
    /// How many fields a row has, if that is fixed.
    pub(super) width: Option<usize>,
    /// The keys of a struct or a map, and where each has its value.
    pub(super) keys: Vec<(String, Origin)>,
    pub(super) folders: FolderFields,
}

#[derive(Clone, Copy)]
pub(super) enum Origin {
    Column(usize),
    Folder(usize),
}

/// Why a row is not the header.
pub(super) struct Mismatch {
    pub(super) why: String,
    /// What to do if no other row or separator fits.
    pub(super) cure: &'static str,
}

fn mismatch<T>(why: String, cure: &'static str) -> Result<T, Mismatch> {
    Err(Mismatch { why, cure })
}

impl Columns {
    /// Those of a file with no header: the fields in order, but for those that its folders give.
    pub(super) fn in_order(shape: &Shape, folders: FolderFields) -> Self {
        let own = shape.fields().iter().map(|field| field.name());
        let own = own.filter(|&name| !folders.names().any(|given| given == name));
        let keys: Vec<_> = own.enumerate().map(|(at, name)| (name.to_owned(), at)).collect();
        let width = match *shape {
            Shape::Struct(_) => Some(keys.len()),
            Shape::Tuple(len) => Some(len),
            Shape::Single => Some(1),
            Shape::List | Shape::Map => None,
        };
        Self::new(Vec::new(), width, keys, folders)
    }

    pub(super) fn under(
        header: &Row,
        source: &Source,
        shape: &Shape,
        folders: FolderFields,
    ) -> Result<Self, Mismatch> {
        let header: Vec<String> = header.fields().map(String::from).collect();
        let keys = match shape {
            Shape::Struct(fields) => by_name(&header, fields, &folders, source.missing_columns)?,
            _ => unnamed(&header, shape, source.options.separator.is_some())?,
        };
        let width = Some(header.len());
        Ok(Self::new(header, width, keys, folders))
    }

    fn new(
        header: Vec<String>,
        width: Option<usize>,
        keys: Vec<(String, usize)>,
        mut folders: FolderFields,
    ) -> Self {
        keys.iter().for_each(|(name, _)| folders.remove(name));
        let own = keys.into_iter().map(|(name, at)| (name, Origin::Column(at)));
        let given =
            folders.names().enumerate().map(|(at, name)| (name.to_owned(), Origin::Folder(at)));
        Self { header, width, keys: own.chain(given).collect(), folders }
    }

    /// ``column 2 (`age`)``.
    pub(super) fn name(&self, column: usize) -> String {
        let key = self
            .keys
            .iter()
            .find(|(_, origin)| matches!(*origin, Origin::Column(at) if at == column));
        match self.header.get(column).or(key.map(|(name, _)| name)) {
            Some(name) => format!("column {} ({})", column + 1, shown(name)),
            None => format!("column {}", column + 1),
        }
    }
}

fn by_name(
    header: &[String],
    fields: &[Field],
    folders: &FolderFields,
    may_lack: bool,
) -> Result<Vec<(String, usize)>, Mismatch> {
    let (mut keys, mut missing) = (Vec::<(String, usize)>::new(), Vec::new());
    for field in fields {
        match field.find(fields, header).or_else(|flaw| mismatch(flaw.to_string(), ""))? {
            Some(at) => {
                if let Some((other, _)) = keys.iter().find(|(_, taken)| *taken == at) {
                    let column = shown(&header[at]);
                    return mismatch(
                        format!("{column} could be `{other}` or {field}: rename it"),
                        "",
                    );
                }
                keys.push((field.name().to_owned(), at));
            }
            None if folders.names().any(|name| name == field.name()) => {}
            None => missing.push(field.to_string()),
        }
    }
    if missing.is_empty() || may_lack && !keys.is_empty() {
        return Ok(keys);
    }
    let cure = match keys.is_empty() {
        true => {
            "If the file has no header, say `Files::no_header`. If its columns have other names, \
             give those with `#[serde(rename = \"...\")]`"
        }
        false => {
            "If the column has another name, give that with `#[serde(rename = \"...\")]`. If files \
             may lack it, make the field an `Option` and say `Files::allow_missing_columns`"
        }
    };
    mismatch(format!("there is no column for {}", missing.join(", ")), cure)
}

/// A type that names no fields would take any row for the header, so what is unlike one is refused.
fn unnamed(
    header: &[String],
    shape: &Shape,
    separator_given: bool,
) -> Result<Vec<(String, usize)>, Mismatch> {
    const ANYWAY: &str =
        "If it is the header, pass over it with `.no_header().skip_lines(1)`, and read by position";
    let named = header.iter().rposition(|name| !name.trim().is_empty()).map_or(0, |last| last + 1);
    let wanted = match *shape {
        Shape::Tuple(len) => len,
        Shape::Single => 1,
        _ => header.len(),
    };
    if wanted != header.len() {
        let why =
            format!("the type takes {wanted} columns by position, and there are {}", header.len());
        return mismatch(why, "To read only some, name them in a struct");
    }
    if named == 1 && header.len() > 1 {
        return mismatch("only the first column has a name".into(), ANYWAY);
    }
    if header.len() == 1 && !separator_given && header[0].contains([';', '\t', '|']) {
        return mismatch("there is only one column".into(), "If that is so, say `.separator(',')`");
    }
    if *shape != Shape::Map {
        let numeric = |name: &&String| {
            name.trim().trim_start_matches('-').starts_with(|at: char| at.is_ascii_digit())
        };
        return match header.iter().find(numeric) {
            Some(name) => mismatch(
                format!("{} is more like a value than a name", shown(name)),
                "If the file has no header, say `Files::no_header`. If this is one, pass over it \
                 with `.no_header().skip_lines(1)`",
            ),
            None => Ok(Vec::new()),
        };
    }
    let (keys, mut seen) =
        (header.iter().map(|name| name.trim()), std::collections::HashSet::new());
    match keys.clone().find(|&name| !seen.insert(name)) {
        Some(name) => mismatch(format!("two columns are named {}: rename one", shown(name)), ""),
        None => Ok(keys.map(String::from).zip(0..).collect()),
    }
}
