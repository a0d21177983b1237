//! All that can be seen of a tree, for comparing.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub mode: u32,
    pub content: Vec<u8>,
    pub mtime: (i64, i64),
    owner: u32,
    /// The first name of the same file.
    pub link: PathBuf,
    pub attributes: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tree(pub BTreeMap<PathBuf, Entry>);

impl Tree {
    pub fn of(root: &Path) -> Self {
        let mut tree = Self(BTreeMap::new());
        tree.add(root, Path::new(""), &mut HashMap::new());
        tree
    }

    /// Without the times that depend on when a program ran.
    pub fn timeless(mut self) -> Self {
        let is_recent = |entry: &&mut Entry| entry.mtime.0 > 1_000_000_000;
        self.0.values_mut().filter(is_recent).for_each(|entry| entry.mtime = (0, 0));
        self
    }

    #[track_caller]
    pub fn assert_is(&self, expected: &Self, when: &str) {
        let paths = self.0.keys().chain(expected.0.keys());
        if let Some(path) = paths.filter(|path| self.0.get(*path) != expected.0.get(*path)).min() {
            panic!(
                "{when}, {path:?} is\n{:?}\nand not\n{:?}",
                self.0.get(path),
                expected.0.get(path)
            );
        }
    }

    fn add(&mut self, root: &Path, rel: &Path, inodes: &mut HashMap<u64, PathBuf>) {
        let path = root.join(rel);
        let found = path.symlink_metadata().unwrap();
        let is_shut = !septum_testkit::is_root()
            && !found.is_symlink()
            && found.mode() & 0o500 != 0o500
            && (found.is_dir() || found.mode() & 0o400 == 0);
        if is_shut {
            fs::set_permissions(&path, Permissions::from_mode(0o700)).unwrap();
        }
        let content = match found.file_type() {
            kind if kind.is_file() => fs::read(&path).unwrap(),
            kind if kind.is_symlink() => {
                fs::read_link(&path).unwrap().into_os_string().into_encoded_bytes()
            }
            _ => Vec::new(),
        };
        let mut names = [0; 1024];
        let length = rustix::fs::llistxattr(&path, &mut names).unwrap();
        let (link, mtime) = (
            inodes.entry(found.ino()).or_insert(rel.into()).clone(),
            (found.mtime(), found.mtime_nsec()),
        );
        let entry = Entry {
            mode: found.mode(),
            content,
            mtime,
            owner: found.uid(),
            link,
            attributes: names[..length].into(),
        };
        self.0.insert(rel.into(), entry);
        if found.is_dir() {
            let mut names: Vec<_> =
                fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().file_name()).collect();
            names.sort();
            names.iter().for_each(|name| self.add(root, &rel.join(name), inodes));
        }
        if is_shut {
            fs::set_permissions(&path, found.permissions()).unwrap();
        }
    }
}
