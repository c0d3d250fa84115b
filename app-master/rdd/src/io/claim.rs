//! What a save may replace.

use std::cmp::Ordering;
use std::io;

use super::Folder;

/// Says that a save has finished. On a cluster it holds `APP attempt N`.
pub(super) const SUCCESS: &str = "_SUCCESS";

pub(super) struct Claim {
    overwrite: bool,
    /// The fields that name its subfolders. With any, it replaces only those that it writes.
    pub(super) keys: Vec<String>,
    /// On a cluster, its application and the attempt.
    author: Option<(String, u32)>,
}

impl Claim {
    pub(super) fn new(folder: &Folder, author: Option<(String, u32)>) -> Self {
        Self { overwrite: folder.overwrite, keys: folder.partition_by.clone(), author }
    }

    /// The last line of each mark that it leaves.
    pub(super) fn signature(&self) -> String {
        let line = |(app, attempt): &(String, u32)| format!("{app} attempt {attempt}\n");
        self.author.as_ref().map(line).unwrap_or_default()
    }

    /// Whether it may change a folder that exists, given the text of that folder's mark.
    pub(super) fn permit(&self, mark: &[u8]) -> io::Result<()> {
        match self.age_of(mark) {
            // A new attempt runs `main` again, and so meets its forerunner's saves.
            Some(Ordering::Less) => Ok(()),
            Some(Ordering::Greater) => Err(io::Error::other("a later attempt has saved there")),
            _ if self.overwrite => Ok(()),
            _ => Err(io::Error::other(
                "it exists. Name a new folder, or replace it with `Folder::new(path).overwrite()`",
            )),
        }
    }

    /// How the attempt that left `mark` stands to this one, if it was of this application.
    fn age_of(&self, mark: &[u8]) -> Option<Ordering> {
        let (app, attempt) = self.author.as_ref()?;
        let signature = str::from_utf8(mark).ok()?.lines().last()?;
        let saver = signature.strip_prefix(app.as_str())?.strip_prefix(" attempt ")?;
        Some(saver.parse::<u32>().ok()?.cmp(attempt))
    }
}

#[cfg(any(test, fuzzing))]
bobbin_decoders::decoder!(success_mark, vec![b"app_1 attempt 2\n".to_vec()], |bytes| {
    let claim = Claim::new(&Folder::new("out"), Some(("app_1".to_owned(), 3)));
    let replaces = claim.permit(bytes).is_ok();
    assert!(!replaces || String::from_utf8_lossy(bytes).contains("app_1 attempt "));
    replaces
});

#[test]
fn an_attempt_replaces_only_earlier_ones_of_its_own_application_unless_told() {
    let may = |overwrite, app: &str, attempt| {
        let claim = Claim { overwrite, keys: vec![], author: Some((app.to_owned(), attempt)) };
        claim.permit(b"app_1 attempt 2\n").is_ok()
    };
    assert_eq!([1, 2, 3].map(|attempt| may(false, "app_1", attempt)), [false, false, true]);
    assert_eq!([1, 2, 3].map(|attempt| may(true, "app_1", attempt)), [false, true, true]);
    assert_eq!([may(false, "app_", 3), may(true, "app_", 1)], [false, true]);
}
