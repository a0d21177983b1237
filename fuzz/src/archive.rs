//! A tree as one input: each entry is a line `==> KIND PATH` and the content after it.

use std::path::{Component, Path};

use bstr::ByteSlice;

pub struct Entry<'a> {
    pub kind: u8,
    /// Relative, and without `..`.
    pub path: &'a Path,
    pub content: &'a [u8],
}

pub fn entries(archive: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    archive.split_str("\n==> ").filter_map(|entry| {
        let (head, content) = entry.split_once_str("\n").unwrap_or((entry, b""));
        let [kind, b' ', path @ ..] = head else { return None };
        let path = path.to_path().ok().filter(|path| path.file_name().is_some())?;
        let plain = path.components().all(|part| matches!(part, Component::Normal(_)));
        plain.then_some(Entry { kind: *kind, path, content })
    })
}
