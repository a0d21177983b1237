//! The index: versions 2 to 4, whole or split.

use std::io::ErrorKind::FileTooLarge;
use std::io::{self, BufRead, Read};
use std::path::Path;

use super::id::{Algorithm, ObjectId};
use super::{big_endian, invalid, offset_number, take};
use crate::error::{Context, Result};
use crate::files::Files;

const MAX_PATH: u64 = 1 << 16;
/// The most memory for one file's entries: about three million. In version 4, a few bytes can
/// repeat a long path.
const MAX_SIZE: usize = 512 << 20;

/// What is staged. Two indexes that differ only in cached file times are equal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Index {
    entries: Vec<IndexEntry>,
}

#[derive(Clone, Debug, Eq)]
pub struct IndexEntry {
    pub path: Vec<u8>,
    pub id: ObjectId,
    /// Marked assume-unchanged, skip-worktree or intent-to-add: git does not stand for the
    /// file's content.
    pub overlooked: bool,
    /// The low 32 bits of the file's size when git last looked.
    pub size: u32,
    /// Its time then, in seconds and nanoseconds.
    pub mtime: (u32, u32),
    stage: u8,
    mode: u32,
}

impl PartialEq for IndexEntry {
    fn eq(&self, other: &Self) -> bool {
        let staged = |it: &Self| (it.id, it.stage, it.mode, it.overlooked);
        self.path == other.path && staged(self) == staged(other)
    }
}

impl Index {
    /// Sorted by path.
    pub fn entries(&self) -> &[IndexEntry] {
        &self.entries
    }

    pub fn get(&self, path: &[u8]) -> Option<&IndexEntry> {
        let at = self.entries.partition_point(|entry| *entry.path < *path);
        self.entries.get(at).filter(|entry| entry.path == path)
    }

    /// `input` is the index file of the git directory `dir`.
    pub(super) fn read(
        files: &dyn Files,
        dir: &Path,
        input: &mut impl BufRead,
        algorithm: Algorithm,
        wanted: &dyn Fn(&[u8]) -> bool,
    ) -> Result<Self> {
        // In a split index, nameless entries replace those of the shared file.
        let own = |entry: &IndexEntry| entry.path.is_empty() || wanted(&entry.path);
        let Part { mut entries, split } =
            Part::parse(input, algorithm, &own).at("read", &dir.join("index"))?;
        if let Some(split) = split {
            let path = dir.join(format!("sharedindex.{}", split.shared));
            let shared = files.read(&path)?.unwrap_or_default();
            let shared = Part::parse(&mut &*shared, algorithm, &|_| true);
            entries =
                shared.and_then(|shared| split.merge(shared.entries, entries)).at("read", &path)?;
        }
        entries.sort_by(|a, b| (&a.path, a.stage).cmp(&(&b.path, b.stage)));
        Ok(Self { entries })
    }
}

pub(super) fn each(
    file: impl Read,
    algorithm: Algorithm,
    visit: &dyn Fn(&IndexEntry),
) -> io::Result<()> {
    let never_wanted = |entry: &IndexEntry| {
        visit(entry);
        false
    };
    Part::parse(&mut io::BufReader::with_capacity(1 << 15, file), algorithm, &never_wanted)
        .map(drop)
}

/// One index file.
#[derive(Default)]
struct Part {
    entries: Vec<IndexEntry>,
    split: Option<Split>,
}

impl Part {
    fn parse(
        input: &mut impl BufRead,
        algorithm: Algorithm,
        wanted: &dyn Fn(&IndexEntry) -> bool,
    ) -> io::Result<Self> {
        let header: [u8; 12] = take(input)?;
        let version = big_endian(&header[4..8]);
        if &header[..4] != b"DIRC" || !(2..=4).contains(&version) {
            return Err(invalid());
        }
        let (mut part, mut path) = (Self::default(), Vec::new());
        let mut room = MAX_SIZE;
        let id_end = 40 + algorithm.length();
        let fixed = &mut [0; 74][..id_end + 2];
        for _ in 0..big_endian(&header[8..]) {
            input.read_exact(fixed)?;
            let flags = big_endian(&fixed[id_end..]);
            let extended =
                if flags & 0x4000 == 0 { None } else { Some(big_endian(&take::<2>(input)?)) };
            let shared = match version {
                4 => path.len().checked_sub(offset_number(input)? as usize).ok_or_else(invalid)?,
                _ => 0,
            };
            path.truncate(shared);
            input.take(MAX_PATH - shared as u64).read_until(0, &mut path)?;
            path.pop_if(|byte| *byte == 0).ok_or_else(invalid)?;
            if version < 4 {
                let length = fixed.len() + extended.map_or(0, |_| 2) + path.len() + 1;
                input.read_exact(&mut [0; 8][..length.next_multiple_of(8) - length])?;
            }
            room = room.checked_sub(size_of::<IndexEntry>() + path.len()).ok_or(FileTooLarge)?;
            let field = |number: usize| big_endian(&fixed[number * 4..][..4]) as u32;
            let entry = IndexEntry {
                path,
                stage: (flags >> 12 & 3) as u8,
                mtime: (field(2), field(3)),
                mode: field(6),
                size: field(9),
                id: ObjectId::new(&fixed[40..id_end]),
                overlooked: flags & 0x8000 != 0 || extended.is_some_and(|flags| flags != 0),
            };
            if wanted(&entry) {
                part.entries.push(entry.clone());
            }
            path = entry.path;
        }
        // Extensions follow, then a checksum, which reads as one more extension that is cut short.
        while let Ok(header) = take::<8>(input) {
            let mut content = input.take(big_endian(&header[4..]));
            if &header[..4] == b"link" {
                let mut bytes = Vec::new();
                content.take(room as u64).read_to_end(&mut bytes)?;
                let (shared, bitmaps) =
                    bytes.split_at_checked(algorithm.length()).ok_or_else(invalid)?;
                part.split =
                    Some(Split { shared: ObjectId::new(shared), bitmaps: bitmaps.to_vec() });
                break;
            }
            if io::copy(&mut content, &mut io::sink())? == 0 {
                break;
            }
        }
        Ok(part)
    }
}

struct Split {
    shared: ObjectId,
    /// Which entries of the shared file are deleted, then which are replaced.
    bitmaps: Vec<u8>,
}

impl Split {
    fn merge(&self, shared: Vec<IndexEntry>, own: Vec<IndexEntry>) -> io::Result<Vec<IndexEntry>> {
        let input = &mut &*self.bitmaps;
        let (deleted, replaced) = (bitmap(input, shared.len())?, bitmap(input, shared.len())?);
        let mut own = own.into_iter();
        let mut merged = Vec::new();
        for (position, mut entry) in shared.into_iter().enumerate() {
            if replaced[position] {
                entry = IndexEntry { path: entry.path, ..own.next().ok_or_else(invalid)? };
            }
            if !deleted[position] {
                merged.push(entry);
            }
        }
        merged.extend(own);
        Ok(merged)
    }
}

/// The first `length` bits of an EWAH bitmap: each marker word gives a run, then a count of literal words.
fn bitmap(input: &mut &[u8], length: usize) -> io::Result<Vec<bool>> {
    let mut bits = Vec::new();
    if !input.is_empty() {
        let mut literals = 0;
        for _ in 0..big_endian(&take::<8>(input)?[4..]) {
            let word = big_endian(&take::<8>(input)?);
            if literals > 0 {
                bits.extend((0..64).map(|bit| word >> bit & 1 == 1));
                literals -= 1;
            } else {
                let run = (word >> 1 & 0xffff_ffff) as usize * 64;
                bits.resize((bits.len() + run).min(length), word & 1 == 1);
                literals = word >> 33;
            }
        }
        take::<4>(input)?;
    }
    bits.resize(length, false);
    Ok(bits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_index_cannot_spell_gigabytes_of_paths() {
        let parse = |repeats: usize| {
            let header = [&b"DIRC\0\0\0\x04"[..], &(repeats as u32 + 1).to_be_bytes()].concat();
            let bytes =
                [header, vec![0; 63], vec![b'a'; 60_000], vec![0; 1 + 64 * repeats]].concat();
            Part::parse(&mut &*bytes, Algorithm::Sha1, &|_| false).map(drop).map_err(|e| e.kind())
        };
        assert_eq!([parse(1000), parse(100_000)], [Ok(()), Err(FileTooLarge)]);
    }
}
