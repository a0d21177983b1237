//! Refs in a stack of reftables, of which a later one overrides those before it.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind::FileTooLarge};
use std::path::Path;

use bstr::ByteSlice;

use super::{ObjectId, big_endian, invalid, offset_number};
use crate::error::{Context, Result};
use crate::files::{Files, as_path};

/// The most memory for a stack's tables and names. A few bytes can repeat a long name.
const MAX_SIZE: usize = 512 << 20;
const BLOCK: usize = 4096;

/// What a ref holds.
pub(super) enum Target {
    Id(ObjectId),
    Ref(String),
}

/// The refs of the git directory `dir`. A table that is not there has none.
pub(super) fn read(files: &dyn Files, dir: &Path) -> Result<BTreeMap<String, Target>> {
    let (stack, mut refs, mut room) = (dir.join("reftable"), BTreeMap::new(), MAX_SIZE);
    let list = files.read(&stack.join("tables.list"))?.unwrap_or_default();
    for name in list.lines().filter(|name| !name.contains(&b'/')) {
        let path = stack.join(as_path(name));
        spend(&mut room, BLOCK).at("read", &stack)?;
        if let Some(table) = files.read(&path)? {
            lay(&table, &mut refs, &mut room).at("read", &path)?;
        }
    }
    Ok(refs)
}

/// The number of the latest update in a table.
pub fn last_update(table: &[u8]) -> Option<u64> {
    table.strip_prefix(b"REFT")?.get(12..20).map(big_endian)
}

/// A table of one block, in which update `number` sets `refs`. They must be few, and not none.
pub fn table(refs: &BTreeMap<String, ObjectId>, number: u64) -> Vec<u8> {
    let mut records = Vec::new();
    for (name, id) in refs {
        records.extend(
            [&[0], &*spell(name.len() << 3 | 1), name.as_bytes(), &[0], id.as_bytes()].concat(),
        );
    }
    let is_sha1 = refs.values().all(|id| id.as_bytes().len() == 20);
    let (version, hash) = if is_sha1 { (1, &b""[..]) } else { (2, &b"s256"[..]) };
    let three = |number: usize| (number as u32).to_be_bytes()[1..].to_vec();
    let first = 24 + hash.len() + 4;
    let (length, number) = (first + records.len() + 5, number.to_be_bytes());
    let size = three(length.next_multiple_of(BLOCK));
    let header = [b"REFT", &[version][..], &size, &number, &number, hash].concat();
    // There are no other sections for it to point at.
    let footer = [&header[..], &[0; 40]].concat();
    let checksum = crc32fast::hash(&footer).to_be_bytes();
    [&header[..], b"r", &three(length), &records, &three(first), &[0, 1], &footer, &checksum]
        .concat()
}

/// Lays the records of one table over `refs`.
fn lay(table: &[u8], refs: &mut BTreeMap<String, Target>, room: &mut usize) -> io::Result<()> {
    spend(room, table.len())?;
    let (mut skip, id_length) = match table.strip_prefix(b"REFT") {
        Some([1, ..]) => (24, 20),
        Some([2, ..]) if table.get(24..28) == Some(b"s256") => (28, 32),
        Some([2, ..]) => (28, 20),
        _ => return Err(invalid()),
    };
    // The first block has the file's header in it. Blocks of other kinds follow those of refs.
    let mut rest = table;
    while let Some([b'r', length @ ..]) = rest.get(skip..skip + 4) {
        let block = bytes(&mut rest, big_endian(length))?;
        let (block, restarts) = block.split_last_chunk::<2>().ok_or_else(invalid)?;
        let end = block.len().checked_sub(3 * big_endian(restarts) as usize);
        let (input, mut name) =
            (&mut end.and_then(|end| block.get(skip + 4..end)).ok_or_else(invalid)?, Vec::new());
        while !input.is_empty() {
            let (shared, kind) = (offset_number(input)?, offset_number(input)?);
            name.truncate(shared as usize);
            name.extend(bytes(input, kind >> 3)?);
            spend(room, name.len() + 128)?;
            let (_update, name) = (offset_number(input)?, name.to_str_lossy().into_owned());
            match kind & 7 {
                0 => refs.remove(&name),
                // An annotated tag is followed by what it tags.
                count @ (1 | 2) => {
                    let id = &bytes(input, count * id_length)?[..id_length as usize];
                    refs.insert(name, Target::Id(ObjectId::new(id)))
                }
                3 => {
                    let length = offset_number(input)?;
                    refs.insert(name, Target::Ref(bytes(input, length)?.to_str_lossy().into()))
                }
                _ => return Err(invalid()),
            };
        }
        (rest, skip) = (&rest[rest.iter().take_while(|byte| **byte == 0).count()..], 0);
    }
    Ok(())
}

fn bytes<'a>(input: &mut &'a [u8], count: u64) -> io::Result<&'a [u8]> {
    input.split_off(..count as usize).ok_or_else(invalid)
}

fn spend(room: &mut usize, bytes: usize) -> io::Result<()> {
    *room = room.checked_sub(bytes).ok_or(FileTooLarge)?;
    Ok(())
}

/// The inverse of [`offset_number`].
fn spell(mut number: usize) -> Vec<u8> {
    let mut bytes = vec![number as u8 & 0x7f];
    while number >= 0x80 {
        number = (number >> 7) - 1;
        bytes.insert(0, number as u8 | 0x80);
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_is_read_back_and_no_damage_to_it_panics() {
        let names = ["refs/a".to_owned(), "refs/b".repeat(30)];
        let whole = table(&names.clone().map(|name| (name, ObjectId::new(&[7; 32]))).into(), 5);
        let read = |table: &[u8]| {
            let mut refs = BTreeMap::new();
            lay(table, &mut refs, &mut { MAX_SIZE }).ok().map(|()| Vec::from_iter(refs.into_keys()))
        };
        assert_eq!((read(&whole).unwrap(), last_update(&whole)), (names.into(), Some(5)));
        for at in 0..whole.len() {
            read(&whole[..at]);
            for byte in [0, 3, 0x7f, 0xff] {
                read(&[&whole[..at], &[byte], &whole[at + 1..]].concat());
            }
        }
    }
}
