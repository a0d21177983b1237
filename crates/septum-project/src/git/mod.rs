//! Facts about a git repository, read from its files.
//!
//! Git libraries open paths themselves, so they would follow the project's links and could not see a stage.

pub(crate) mod clones;
pub(crate) mod config;
mod dirs;
mod id;
mod ignore;
mod index;
mod objects;
mod pack;
mod refs;
pub mod reftable;
mod tree;
pub(crate) mod user;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use dirs::GitDirs;
pub(crate) use dirs::{has_repository_shape, read_pointer};
use id::Algorithm;
pub use id::ObjectId;
pub use ignore::Ignores;
pub use index::{Index, IndexEntry};
use objects::Objects;
pub use objects::{Object, ObjectKind};
pub use tree::TreeChange;

use crate::error::{Context, Result, malformed};
use crate::files::{Files, as_bytes};

/// One repository in one state of the file system. Its parts are read when first needed, and once.
pub struct Git<'a> {
    pub dirs: GitDirs,
    files: &'a dyn Files,
    work_tree: PathBuf,
    algorithm: Algorithm,
    has_reftables: bool,
    /// `None` if it could not be read, which is tried only once.
    index: OnceCell<Option<Index>>,
    objects: Objects<'a>,
}

impl<'a> Git<'a> {
    /// `None` if `work_tree` has no repository, or names one that does not point back.
    pub fn open(files: &'a dyn Files, work_tree: &Path) -> Result<Option<Self>> {
        let Some(dirs) = GitDirs::of(files, work_tree)? else { return Ok(None) };
        let settings = config::read(files, &dirs.common.join("config"))?;
        let algorithm = match config::last(&settings, "extensions.objectformat") {
            Some(b"sha256") => Algorithm::Sha256,
            _ => Algorithm::Sha1,
        };
        let objects = Objects::new(files, dirs.common.join("objects"));
        Ok(Some(Self {
            dirs,
            files,
            work_tree: work_tree.to_owned(),
            algorithm,
            has_reftables: config::last(&settings, "extensions.refstorage") == Some(b"reftable"),
            index: OnceCell::new(),
            objects,
        }))
    }

    pub fn index(&self) -> Result<&Index> {
        let mut failure = None;
        let read = || self.index_of(&|_| true).map_err(|error| failure = Some(error)).ok();
        let index = self.index.get_or_init(read).as_ref();
        index.ok_or_else(|| failure.unwrap_or_else(|| malformed("index", &self.dirs.dir)))
    }

    /// An earlier or later content of this repository's index file.
    pub fn parse_index(&self, mut bytes: &[u8]) -> Result<Index> {
        Index::read(self.files, &self.dirs.dir, &mut bytes, self.algorithm, &|_| true)
    }

    /// Calls `visit` with each entry of the index, without holding them all in memory. The shared
    /// part of a split index is left out.
    pub fn each_entry(&self, visit: &dyn Fn(&IndexEntry)) -> Result<()> {
        let path = self.dirs.dir.join("index");
        let visited = |file| index::each(file, self.algorithm, visit).at("read", &path);
        self.files.open(&path)?.map_or(Ok(()), visited)
    }

    pub fn is_tracked(&self, rel: &Path) -> Result<bool> {
        Ok(self.index()?.get(as_bytes(rel)).is_some())
    }

    pub fn index_blob(&self, rel: &Path) -> Result<Option<ObjectId>> {
        Ok(self.index()?.get(as_bytes(rel)).map(|entry| entry.id))
    }

    pub fn head_blob(&self, rel: &Path) -> Result<Option<ObjectId>> {
        self.reference("HEAD")?.map_or(Ok(None), |head| tree::find(&self.objects, &head, rel))
    }

    /// Whether the index or `HEAD` has the present content of the file or link at `rel`.
    pub fn can_restore(&self, rel: &Path) -> Result<bool> {
        let path = self.work_tree.join(rel);
        let id = if let Some(mut file) = self.files.open(&path)? {
            let size = file.metadata().at("inspect", &path)?.len();
            self.algorithm.blob_id_of(size, &mut file).at("read", &path)?
        } else if let Some(text) = self.files.link(&path)? {
            self.blob_id(as_bytes(&text))
        } else {
            return Ok(false);
        };
        Ok(self.index_blob(rel)? == Some(id) || self.head_blob(rel)? == Some(id))
    }

    /// The name that git gives to this content.
    pub fn blob_id(&self, content: &[u8]) -> ObjectId {
        self.algorithm.blob_id(content)
    }

    /// A loose or packed object of this repository. Alternates are not consulted: they may lead anywhere.
    pub fn object(&self, id: &ObjectId) -> Result<Option<Object>> {
        self.objects.read(id)
    }

    /// What `HEAD` or a full name such as `refs/heads/main` resolves to.
    pub fn reference(&self, name: &str) -> Result<Option<ObjectId>> {
        refs::resolve(self, name)
    }

    /// All refs that name an object directly.
    pub fn refs(&self) -> Result<BTreeMap<String, ObjectId>> {
        refs::all(self)
    }

    /// The files that differ between two commits; `None` stands for an empty one.
    pub fn changed_between(
        &self,
        old: Option<&ObjectId>,
        new: Option<&ObjectId>,
    ) -> Result<Vec<TreeChange>> {
        tree::compare(&self.objects, old, new)
    }

    /// Only the entries that `wanted` picks, which is much cheaper than all of a large index.
    pub(crate) fn index_of(&self, wanted: &dyn Fn(&[u8]) -> bool) -> Result<Index> {
        let Some(file) = self.files.open(&self.dirs.dir.join("index"))? else {
            return Ok(Index::default());
        };
        let input = &mut std::io::BufReader::with_capacity(1 << 15, file);
        Index::read(self.files, &self.dirs.dir, input, self.algorithm, wanted)
    }
}

fn once<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

/// The big-endian number that `bytes` spell.
fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn take<const N: usize>(input: &mut impl std::io::Read) -> std::io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

/// Git's offset encoding: seven bits a byte, high ones first, each continuation adding one.
fn offset_number(input: &mut impl std::io::Read) -> std::io::Result<u64> {
    let mut number = 0_u64;
    for _ in 0..8 {
        let [byte] = take(input)?;
        number = number << 7 | u64::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Ok(number);
        }
        number += 1;
    }
    Err(invalid())
}

fn invalid() -> std::io::Error {
    std::io::Error::new(std::io::ErrorKind::InvalidData, "git's data is damaged")
}
