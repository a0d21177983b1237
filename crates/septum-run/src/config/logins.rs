//! The logins that all projects share.
//!
//! A refresh token serves once, so a new one is published while its run is still going, and an
//! older one never replaces it. A stored login's modification time is when a box wrote it.

use std::fs::{self, File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Error, disk};
use crate::store::Store;

/// A file that changed more recently may be half written.
const SETTLE: Duration = Duration::from_millis(50);

/// One shared file, as one run knows it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Login {
    /// Relative to the home.
    pub path: PathBuf,
    /// The digest of what the run was given, or last wrote.
    known: Option<String>,
    /// The run has had a file of its own here, whose removal may leave no whiteout.
    written: bool,
}

pub(super) fn stored(store: &Store, path: &Path) -> PathBuf {
    store.root().join("logins").join(path)
}

impl Login {
    pub(super) fn new(path: &Path, given: Option<&[u8]>) -> Self {
        Self { path: path.to_owned(), known: given.map(digest), written: false }
    }

    /// Passes on what has changed in `home`, the upper layer of the box's. With `refresh_only`,
    /// the run can neither log in nor log out.
    pub(super) fn publish(
        &mut self,
        store: &Store,
        home: &Path,
        refresh_only: bool,
        box_is_dead: bool,
    ) -> Result<(), Error> {
        let new = match disk::unlinked(home, &self.path) {
            Some((file, found)) if found.is_file() => {
                let name = format!("/proc/self/fd/{}", file.as_raw_fd());
                let text = disk::text(name.as_ref(), None).ok().filter(|text| !text.is_empty());
                let (Some(text), Ok(found)) = (text, file.metadata()) else { return Ok(()) };
                let time = changed(&found);
                if !box_is_dead && time.elapsed().is_ok_and(|age| age < SETTLE) {
                    return Ok(());
                }
                Some((text, time))
            }
            // A whiteout: the agent logged out.
            Some((_, found)) if found.file_type().is_char_device() => None,
            None if self.written => None,
            _ => return Ok(()),
        };
        let now_known = new.as_ref().map(|(text, _)| digest(text.as_bytes()));
        if now_known == self.known || (refresh_only && (new.is_none() || self.known.is_none())) {
            return Ok(());
        }

        let (all, path) = (stored(store, "".as_ref()), stored(store, &self.path));
        let lock = || {
            fs::create_dir_all(&all)?;
            File::open(&all).and_then(|turn| turn.lock().map(|()| turn))
        };
        let _turn = lock().map_err(Error::io("lock", &all))?;
        let is_ours = fs::read(&path).ok().map(|bytes| digest(&bytes)) == self.known;
        let since = fs::metadata(&path).and_then(|found| found.modified()).ok();
        match new {
            Some((text, time)) if is_ours || since.map_or(!refresh_only, |since| since <= time) => {
                disk::replace(&path, text.as_bytes())?;
                let dated = File::open(&path).and_then(|file| file.set_modified(time));
                dated.map_err(Error::io("write", &path))?;
            }
            // An agent also drops a token that it finds spent, which must not cost its successor.
            None if is_ours => disk::remove(&path)?,
            _ => {}
        }
        (self.known, self.written) = (now_known, true);
        Ok(())
    }
}

/// The one time of a file that its writer cannot choose.
pub(crate) fn changed(file: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32)
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
