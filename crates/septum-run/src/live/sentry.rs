//! Notices that the host is saving a concealed file, which can knock its cover off.
//!
//! The kernel tells only afterwards, so the box has to be stopped at the first sign. The sentry has
//! a thread and a watch of its own, so that no search of the trees delays it.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::guards::{Identity, identity};
use super::trees::Concealment;
use super::watch::{News, Watch};
use super::{GRACE, exists, wait_until};
use crate::error::Result;

/// How long the box is kept still for an editor to rename its temporary file.
const SAVING: Duration = Duration::from_millis(50);
/// The temporary files of GNU sed, GTK, Rust and Python say nothing of the file that they are to
/// replace: how each name begins, and its length.
const ANONYMOUS: [(&str, usize); 4] =
    [("sed", 9), (".goutputstream-", 21), (".tmp", 10), ("tmp", 11)];

pub(super) struct Sentry {
    watch: Watch,
    /// Each with the entry that was last seen there.
    files: BTreeMap<PathBuf, (Concealment, Option<Identity>)>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Alert {
    /// A new file that looks like the next version of a secret-bearing one.
    Draft(PathBuf),
    /// Another entry, or none, has taken the place of a concealed one.
    Displaced(PathBuf),
    /// The kernel dropped some events.
    Lost,
}

impl Sentry {
    pub fn new() -> Result<Self> {
        Ok(Self { watch: Watch::new()?, files: BTreeMap::new() })
    }

    pub fn events(&self) -> Arc<OwnedFd> {
        self.watch.events()
    }

    /// Adds `files`, and drops those that are not guarded any more. One that is empty in the middle
    /// of a save bears no secret, and stays.
    pub fn post(
        &mut self,
        files: impl Iterator<Item = (PathBuf, Concealment)>,
        is_guarded: impl Fn(&Path) -> bool,
    ) -> Result<()> {
        for (path, concealment) in files {
            self.files.entry(path).or_insert_with_key(|path| (concealment, identity(path)));
        }
        self.files.retain(|path, _| is_guarded(path));
        let dirs: BTreeSet<_> = self.files.keys().filter_map(|path| path.parent()).collect();
        dirs.into_iter().try_for_each(|dir| self.watch.require_names(dir))
    }

    /// What has happened since the last call.
    pub fn alerts(&mut self) -> Result<BTreeSet<Alert>> {
        let (mut news, _) = self.watch.read()?;
        if news.iter().any(|item| matches!(item, News::Lost)) {
            let doubted =
                |path: &PathBuf| News::Entry { path: path.clone(), created: false, written: false };
            news.extend(self.files.keys().map(doubted));
        }
        Ok(news.into_iter().filter_map(|item| self.judge(item)).collect())
    }

    fn judge(&mut self, news: News) -> Option<Alert> {
        let News::Entry { path, created, .. } = news else { return Some(Alert::Lost) };
        let Some((_, known)) = self.files.get_mut(&path) else {
            return (created && self.is_draft(&path)).then_some(Alert::Draft(path));
        };
        // The event may be older than the post.
        let now = identity(&path);
        (std::mem::replace(known, now) != now).then_some(Alert::Displaced(path))
    }

    fn is_draft(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let anonymous = ANONYMOUS
            .iter()
            .any(|(start, length)| name.starts_with(start) && name.len() == *length);
        self.files.iter().any(|(original, (concealment, _))| {
            let own = original.file_name().unwrap_or_default().to_string_lossy();
            *concealment == Concealment::StandIns
                && (anonymous || name.contains(&*own))
                && original.parent() == path.parent()
        })
    }
}

impl Alert {
    /// Gives the editor time for its next step.
    pub fn wait(&self, since: Instant) {
        match self {
            Self::Draft(path) => wait_until(since + SAVING, || !exists(path)),
            Self::Displaced(path) => wait_until(since + GRACE, || exists(path)),
            Self::Lost => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_save_is_noticed_though_its_event_is_dropped() {
        let dir = tempfile::tempdir().unwrap();
        let [secret, draft, a, b] = [".env", "draft", "a", "b"].map(|name| dir.path().join(name));
        for path in [&secret, &draft, &a] {
            fs::write(path, "").unwrap();
        }
        let mut sentry = Sentry::new().unwrap();
        sentry.post([(secret.clone(), Concealment::StandIns)].into_iter(), |_| true).unwrap();
        let room = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
        // Each round is four events.
        for _ in 0..=room.trim().parse::<usize>().unwrap() / 4 {
            fs::rename(&a, &b).and_then(|()| fs::rename(&b, &a)).unwrap();
        }
        fs::rename(&draft, &secret).unwrap();
        let alerts: Vec<_> = (0..100).flat_map(|_| sentry.alerts().unwrap()).collect();
        assert!(alerts == [Alert::Displaced(secret), Alert::Lost]);
    }
}
