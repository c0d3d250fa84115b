//! The options of a CSV source.

use serde::{Deserialize, Serialize};

use super::syntax::{Quoting, Syntax};
use crate::Files;

/// What the user has said of the files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(in crate::io) struct Options {
    pub(super) separator: Option<char>,
    pub(super) quoting: Quoting,
    pub(super) skip_lines: u64,
    pub(super) no_header: bool,
    pub(super) nulls: Vec<String>,
    pub(super) decimal_comma: bool,
}

impl Options {
    pub(super) fn syntax(&self) -> Result<Syntax, String> {
        Ok(Syntax { quoting: self.quoting, ..Syntax::with(self.separator.unwrap_or(','))? })
    }

    /// Whether this is a spelling of no value.
    #[inline]
    pub(super) fn is_null(&self, text: &str) -> bool {
        text.is_empty() || self.nulls.iter().any(|null| null == text)
    }
}

/// Options for [`Context::csv`](crate::Context::csv).
impl Files {
    /// Takes this ASCII character for what is between fields, instead of a comma.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("ages.tsv");
    /// std::fs::write(&path, "name\tage\nAda\t36\n")?;
    /// let ages = ctx.csv::<(String, u8)>(bobbin::Files::new(&path).separator('\t'))?;
    /// assert_eq!(ages.collect()?, [("Ada".into(), 36)]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn separator(mut self, separator: char) -> Self {
        self.csv.separator = Some(separator);
        self.with("separator")
    }

    /// Passes over so many lines at the top of each file, such as a title. Blank ones count.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("ages.csv");
    /// std::fs::write(&path, "Our staff\n\nname,age\nAda,36\n")?;
    /// let ages = ctx.csv::<(String, u8)>(bobbin::Files::new(&path).skip_lines(2))?;
    /// assert_eq!(ages.collect()?, [("Ada".into(), 36)]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn skip_lines(mut self, lines: usize) -> Self {
        self.csv.skip_lines = lines as u64;
        self.with("skip_lines")
    }

    /// Takes the first row for a record, and the columns in the order of the type's fields.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("edges.csv");
    /// std::fs::write(&path, "1,2\n2,3\n")?;
    /// let edges = ctx.csv::<(u32, u32)>(bobbin::Files::new(&path).no_header())?;
    /// assert_eq!(edges.collect()?, [(1, 2), (2, 3)]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn no_header(mut self) -> Self {
        self.csv.no_header = true;
        self.with("no_header")
    }

    /// Reads this text as `None`, as an empty field is. It may be given several times.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("ages.csv");
    /// std::fs::write(&path, "age\n36\nNA\n")?;
    /// let ages = ctx.csv::<Option<u8>>(bobbin::Files::new(&path).null("NA"))?;
    /// assert_eq!(ages.collect()?, [Some(36), None]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn null(mut self, spelling: &str) -> Self {
        self.csv.nulls.push(spelling.to_owned());
        self.with("null")
    }

    /// Reads `1,5` as one and a half. A number with a point in it is then an error.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("preise.csv");
    /// std::fs::write(&path, "Ware;Preis\nTee;1,5\n")?;
    /// let files = bobbin::Files::new(&path).separator(';').decimal_comma();
    /// assert_eq!(ctx.csv::<(String, f64)>(files)?.values().collect()?, [1.5]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn decimal_comma(mut self) -> Self {
        self.csv.decimal_comma = true;
        self.with("decimal_comma")
    }

    /// Reads `\"` and `\\` between quotes as `"` and `\`. Spark writes so, unless told otherwise.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("parts.csv");
    /// std::fs::write(&path, r#""5\" disk""#)?;
    /// let files = bobbin::Files::new(&path).no_header().backslash_escapes();
    /// assert_eq!(ctx.csv::<String>(files)?.collect()?, ["5\" disk"]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn backslash_escapes(mut self) -> Self {
        self.csv.quoting = Quoting::Backslash;
        self.with("backslash_escapes")
    }

    /// Takes every quote for text, as many files with tabs need. Each line is then one record.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("songs.tsv");
    /// std::fs::write(&path, "title\n\"Heroes\" (live)\n")?;
    /// let titles = ctx.csv::<String>(bobbin::Files::new(&path).no_quoting())?;
    /// assert_eq!(titles.collect()?, ["\"Heroes\" (live)"]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    pub fn no_quoting(mut self) -> Self {
        self.csv.quoting = Quoting::Never;
        self.with("no_quoting")
    }
}
