//! The object store.

use std::cell::OnceCell;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use bstr::ByteSlice;
use flate2::read::ZlibDecoder;

use super::id::ObjectId;
use super::pack::Pack;
use super::{invalid, once};
use crate::error::{Context, Result};
use crate::files::Files;

/// The largest object that is taken into memory.
pub(super) const MAX_SIZE: u64 = 128 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub kind: ObjectKind,
    pub data: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Commit,
    Tree,
    Blob,
    Tag,
}

pub(super) struct Objects<'a> {
    files: &'a dyn Files,
    pub dir: PathBuf,
    packs: OnceCell<Vec<(PathBuf, Pack)>>,
}

impl<'a> Objects<'a> {
    pub fn new(files: &'a dyn Files, dir: PathBuf) -> Self {
        Self { files, dir, packs: OnceCell::new() }
    }

    pub fn read(&self, id: &ObjectId) -> Result<Option<Object>> {
        let name = id.to_string();
        let path = self.dir.join(&name[..2]).join(&name[2..]);
        if let Some(file) = self.files.open(&path)? {
            return read_loose(BufReader::new(ZlibDecoder::new(file))).map(Some).at("read", &path);
        }
        for (path, pack) in once(&self.packs, || self.open_packs())? {
            if let Some(object) = pack.read(id).at("read", path)? {
                return Ok(Some(object));
            }
        }
        Ok(None)
    }

    fn open_packs(&self) -> Result<Vec<(PathBuf, Pack)>> {
        let dir = self.dir.join("pack");
        let mut packs = Vec::new();
        for path in self.files.list(&dir)?.iter().map(|name| dir.join(name)) {
            if path.extension().is_some_and(|extension| extension == "pack")
                && let Some(index) = self.files.open(&path.with_extension("idx"))?
                && let Some(data) = self.files.open(&path)?
            {
                packs.push((path, Pack { index, data }));
            }
        }
        Ok(packs)
    }
}

fn read_loose(mut input: impl BufRead) -> io::Result<Object> {
    let mut header = Vec::new();
    input.by_ref().take(32).read_until(0, &mut header)?;
    let (kind, size) = header
        .strip_suffix(b"\0")
        .and_then(|header| header.split_once_str(" "))
        .ok_or_else(invalid)?;
    let kind = match kind {
        b"commit" => ObjectKind::Commit,
        b"tree" => ObjectKind::Tree,
        b"blob" => ObjectKind::Blob,
        b"tag" => ObjectKind::Tag,
        _ => return Err(invalid()),
    };
    let size = size.to_str().ok().and_then(|size| size.parse().ok()).ok_or_else(invalid)?;
    Ok(Object { kind, data: read_sized(input, size)? })
}

pub(super) fn read_sized(input: impl Read, size: u64) -> io::Result<Vec<u8>> {
    if size > MAX_SIZE {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut data = Vec::new();
    input.take(size).read_to_end(&mut data)?;
    if data.len() as u64 == size { Ok(data) } else { Err(invalid()) }
}
