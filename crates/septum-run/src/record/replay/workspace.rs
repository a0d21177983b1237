//! `replays/NAME` in the state directory: one replay's copies of the trees, and its own state.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use septum_changes::remove_tree;

use crate::error::{At, Result};
use crate::record::View;
use crate::spread;
use crate::store::Store;

pub struct Workspace {
    path: PathBuf,
    /// Its lock tells other replays that this one is alive.
    _directory: File,
}

impl Workspace {
    /// Also clears up after replays that were killed.
    pub fn new(store: &Store) -> Result<Self> {
        let all = store.root().join("replays");
        fs::create_dir_all(&all).at("create", &all)?;
        let _sweeping = locked(&all)?;
        for path in fs::read_dir(&all).at("list", &all)?.flatten().map(|entry| entry.path()) {
            if File::open(&path).is_ok_and(|directory| directory.try_lock().is_ok()) {
                // What cannot go now is tried again next time.
                let _ = Store::at(&path.join("state")).map(|state| crate::recover(&state, &|_| {}));
                let _ = remove_tree(&path);
            }
        }
        let path =
            tempfile::Builder::new().prefix("").tempdir_in(&all).at("write in", &all)?.keep();
        Ok(Self { _directory: locked(&path)?, path })
    }

    pub fn state(&self) -> PathBuf {
        self.path.join("state")
    }

    pub fn tree(&self, number: usize) -> PathBuf {
        self.path.join(format!("tree{number}"))
    }

    fn remove_files(&self) -> io::Result<()> {
        let (view, mut count) = (View::new(File::open("/")?, &self.path)?, 0usize);
        let list = |push: &mut dyn FnMut(PathBuf, bool)| {
            view.walk(Path::new(""), |path, kind| {
                if !kind.is_dir() {
                    count += 1;
                    push(self.path.join(path), count.is_multiple_of(128));
                }
                Ok(true)
            })
        };
        spread(list, |paths| paths.iter().try_for_each(fs::remove_file)).0
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // Only for speed: what this leaves goes with the rest.
        let _ = self.remove_files();
        let _ = remove_tree(&self.path);
    }
}

fn locked(directory: &Path) -> Result<File> {
    File::open(directory).and_then(|file| file.lock().map(|()| file)).at("lock", directory)
}
