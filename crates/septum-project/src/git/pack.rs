//! One pack and its version 2 index. They are read, not mapped: the box may truncate them meanwhile.

use std::cmp::Ordering;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use flate2::bufread::ZlibDecoder;

use super::id::ObjectId;
use super::objects::{MAX_SIZE, Object, ObjectKind, read_sized};
use super::{big_endian, invalid, offset_number, take};

const FANOUT: u64 = 8;
const NAMES: u64 = FANOUT + 256 * 4;
/// Git's own limit on a chain of deltas.
const MAX_DEPTH: usize = 4095;
/// How much all the steps towards one object may add up to.
const MAX_WORK: u64 = 8 * MAX_SIZE;

pub(super) struct Pack {
    pub index: File,
    pub data: File,
}

impl Pack {
    pub fn read(&self, id: &ObjectId) -> io::Result<Option<Object>> {
        let Some(mut offset) = self.find(id.as_bytes())? else { return Ok(None) };
        let mut deltas: Vec<Vec<u8>> = Vec::new();
        let mut work = 0;
        let mut spend = |bytes: &[u8]| {
            work += bytes.len() as u64;
            if work > MAX_WORK { Err(io::Error::from(io::ErrorKind::FileTooLarge)) } else { Ok(()) }
        };
        while deltas.len() <= MAX_DEPTH {
            let mut input = BufReader::new(&self.data);
            input.seek(SeekFrom::Start(offset))?;
            let [first] = take(&mut input)?;
            let high = if first & 0x80 == 0 { 0 } else { size_number(&mut input)? };
            let kind = match first >> 4 & 7 {
                1 => Some(ObjectKind::Commit),
                2 => Some(ObjectKind::Tree),
                3 => Some(ObjectKind::Blob),
                4 => Some(ObjectKind::Tag),
                6 => {
                    offset = offset.checked_sub(offset_number(&mut input)?).ok_or_else(invalid)?;
                    None
                }
                7 => {
                    let base = read_sized(&mut input, id.as_bytes().len() as u64)?;
                    offset = self.find(&base)?.ok_or_else(invalid)?;
                    None
                }
                _ => return Err(invalid()),
            };
            let mut data = read_sized(ZlibDecoder::new(input), high << 4 | u64::from(first & 15))?;
            spend(&data)?;
            let Some(kind) = kind else {
                deltas.push(data);
                continue;
            };
            for delta in deltas.iter().rev() {
                data = patch(&data, delta)?;
                spend(&data)?;
            }
            return Ok(Some(Object { kind, data }));
        }
        Err(invalid())
    }

    fn find(&self, id: &[u8]) -> io::Result<Option<u64>> {
        let up_to = |byte: u8| self.number::<4>(FANOUT + u64::from(byte) * 4);
        let (mut low, mut high) = (id[0].checked_sub(1).map_or(Ok(0), up_to)?, up_to(id[0])?);
        let (length, name) = (id.len() as u64, &mut [0; 32][..id.len()]);
        while low < high {
            let middle = low.midpoint(high);
            self.index.read_exact_at(name, NAMES + middle * length)?;
            match (*name).cmp(id) {
                Ordering::Less => low = middle + 1,
                Ordering::Greater => high = middle,
                Ordering::Equal => {
                    let count = up_to(255)?;
                    let offsets = NAMES + count * (length + 4);
                    return match self.number::<4>(offsets + middle * 4)? {
                        offset @ ..0x8000_0000 => Ok(Some(offset)),
                        large => self
                            .number::<8>(offsets + count * 4 + (large & 0x7fff_ffff) * 8)
                            .map(Some),
                    };
                }
            }
        }
        Ok(None)
    }

    fn number<const N: usize>(&self, position: u64) -> io::Result<u64> {
        let mut bytes = [0; N];
        self.index.read_exact_at(&mut bytes, position).map(|()| big_endian(&bytes))
    }
}

/// Runs a delta's instructions: copy a range of `base`, or insert the bytes that follow.
fn patch(base: &[u8], mut delta: &[u8]) -> io::Result<Vec<u8>> {
    let (base_size, size) = (size_number(&mut delta)?, size_number(&mut delta)?);
    if base_size != base.len() as u64 || size > MAX_SIZE {
        return Err(invalid());
    }
    let mut result = Vec::new();
    while let Some(&instruction) = delta.split_off_first() {
        let piece = if instruction & 0x80 == 0 {
            delta.split_off(..usize::from(instruction))
        } else {
            let mut fields = 0_u64;
            for position in (0..7).filter(|position| instruction >> position & 1 == 1) {
                fields |= u64::from(take::<1>(&mut delta)?[0]) << (8 * position);
            }
            let (start, length) = (fields as u32 as usize, (fields >> 32) as usize);
            base.get(start..start + if length == 0 { 0x10000 } else { length })
        };
        result.extend_from_slice(
            piece
                .filter(|piece| (result.len() + piece.len()) as u64 <= size)
                .ok_or_else(invalid)?,
        );
    }
    if result.len() as u64 == size { Ok(result) } else { Err(invalid()) }
}

/// Git's size encoding: seven bits a byte, low ones first.
fn size_number(input: &mut impl Read) -> io::Result<u64> {
    let mut number = 0;
    for shift in (0..56).step_by(7) {
        let [byte] = take(input)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Ok(number);
        }
    }
    Err(invalid())
}
