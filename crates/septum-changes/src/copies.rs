//! Copies of small versions. The real tree moves on, and diffs and merges need what it had.

use crate::batch::Batch;
use crate::change::{Change, Class, Side};
use crate::disk::stored::Pack;
use crate::error::Result;

/// The largest file that is copied, or merged.
pub(crate) const MAX_FILE: u64 = 1 << 20;
/// Git's index is copied whatever else is, since editors rewrite it all the time.
const MAX_INDEX: u64 = 64 << 20;
const MAX_FILES: usize = 1000;
const MAX_BYTES: u64 = 16 << 20;

impl Batch<'_> {
    pub fn copies(&self) -> Pack {
        Pack(self.dir.join("copies"))
    }

    /// The content that the run started from, or that it wrote, if there is a copy.
    pub fn copy(&self, change: &Change, side: Side) -> Option<Vec<u8>> {
        self.copies().get(match side {
            Side::Before => change.base?,
            Side::After => change.written?,
        })
    }

    /// Copies the versions on `side` of the changes that are `wanted`, as far as that is cheap.
    pub fn keep_copies(&mut self, side: Side, wanted: impl Fn(&Change) -> bool) -> Result<()> {
        let (mut places, mut contents, mut bytes) = (Vec::new(), Vec::new(), 0);
        for (at, change) in self.changes().iter().enumerate() {
            let has_one = if side == Side::Before { change.base } else { change.written }.is_some();
            let Some(node) =
                change.leaf(side).filter(|_| !has_one && change.matters() && wanted(change))
            else {
                continue;
            };
            let has_room = node.size <= MAX_FILE && places.len() < MAX_FILES && bytes < MAX_BYTES;
            let worth_it = match change.class {
                // Only the box's own version of such a file is free of real values.
                _ if self.stage.is_concealed(change) => {
                    side == Side::After && change.in_tree() == Side::Before && node.size <= MAX_FILE
                }
                Class::Git if change.path.name() == b"index" => node.size <= MAX_INDEX,
                Class::Git => has_room && !change.path.names().any(|name| name == b"objects"),
                Class::Work => has_room,
                Class::Ignored => false,
            };
            // A version that cannot be read only goes without a copy.
            if worth_it && let Ok(content) = self.read(change, side) {
                bytes += node.size;
                places.push(at);
                contents.push(content);
            }
        }
        for (at, span) in places.into_iter().zip(self.copies().add(&contents)?) {
            let change = &mut self.ledger.changes[at];
            *(if side == Side::Before { &mut change.base } else { &mut change.written }) =
                Some(span);
        }
        Ok(())
    }
}
