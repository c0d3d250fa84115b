//! The applications that a step has marked for something.

use bobbin_protocol::AppId;

/// A set that is added to for nearly every event and read once, and so is sorted only then.
#[derive(Default)]
pub(super) struct Marked(Vec<AppId>);

impl Marked {
    pub(super) fn insert(&mut self, id: AppId) {
        if self.0.last() != Some(&id) {
            self.0.push(id);
        }
    }

    pub(super) fn extend(&mut self, ids: impl IntoIterator<Item = AppId>) {
        self.0.extend(ids);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Empties it, and gives each application once, in order.
    pub(super) fn take(&mut self) -> Vec<AppId> {
        let mut ids = std::mem::take(&mut self.0);
        ids.sort_unstable_by_key(|id| u128::from(id.epoch) << 32 | u128::from(id.number));
        ids.dedup();
        ids
    }
}
