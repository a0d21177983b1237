//! Text files as people save them.

use std::io::{self, BufRead, BufReader, Cursor, Read};

/// The most of one file that is held in memory.
pub const WHOLE: u64 = 64 << 20;
const BUFFER: usize = 32 << 10;

/// What a byte order mark says. Without one, bytes are taken as they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Unmarked,
    Utf8,
    Utf16 { big_endian: bool },
}

impl Encoding {
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Unmarked => None,
            Self::Utf8 => Some("UTF-8 with a byte order mark"),
            Self::Utf16 { .. } => Some("UTF-16"),
        }
    }

    /// The inverse of [`open`].
    pub fn encode(self, text: Vec<u8>) -> Vec<u8> {
        match self {
            Self::Unmarked => text,
            Self::Utf8 => ["\u{feff}".as_bytes(), &text].concat(),
            Self::Utf16 { big_endian } => {
                let bytes = if big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                format!("\u{feff}{}", String::from_utf8_lossy(&text))
                    .encode_utf16()
                    .flat_map(bytes)
                    .collect()
            }
        }
    }
}

/// The content without its byte order mark, and in UTF-8 if it was UTF-16.
pub fn open<'a>(file: impl Read + 'a) -> io::Result<(Box<dyn BufRead + 'a>, Encoding)> {
    let mut reader = BufReader::with_capacity(BUFFER, file);
    let big_endian = match reader.fill_buf()? {
        [0xef, 0xbb, 0xbf, ..] => {
            reader.consume(3);
            return Ok((Box::new(reader), Encoding::Utf8));
        }
        [0xfe, 0xff, ..] => true,
        [0xff, 0xfe, ..] => false,
        _ => return Ok((Box::new(reader), Encoding::Unmarked)),
    };
    let mut bytes = Vec::new();
    reader.by_ref().take(WHOLE).read_to_end(&mut bytes)?;
    let (pairs, odd) = bytes[2..].as_chunks();
    let unit = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
    match char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>() {
        Ok(text) if odd.is_empty() && reader.fill_buf()?.is_empty() => {
            Ok((Box::new(Cursor::new(text)), Encoding::Utf16 { big_endian }))
        }
        _ => Ok((Box::new(Cursor::new(bytes).chain(reader)), Encoding::Unmarked)),
    }
}

/// All that [`open`] gives.
pub fn whole(file: impl Read) -> io::Result<(Vec<u8>, Encoding)> {
    let ((reader, encoding), mut content) = (open(file)?, Vec::new());
    match reader.take(WHOLE + 1).read_to_end(&mut content)? as u64 {
        ..=WHOLE => Ok((content, encoding)),
        _ => Err(io::Error::other("it is larger than 64 MiB")),
    }
}

/// Git takes any NUL as the sign. Here a text with a stray one is still a text.
pub fn is_binary(start: &[u8]) -> bool {
    let start = &start[..start.len().min(8000)];
    let nuls = memchr::memchr_iter(0, start).count();
    let invalid = || std::str::from_utf8(start).is_err_and(|error| error.error_len().is_some());
    nuls > 0 && (nuls > 64 && nuls * 8 > start.len() || invalid())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_is_encoded_back_to_its_bytes() {
        let files: [(&[u8], &[u8]); 5] = [
            (b"\xef\xbb\xbfa\r\n", b"a\r\n"),
            (b"\xff\xfea\0\xe9\0", "aé".as_bytes()),
            (b"\xfe\xff\0a", b"a"),
            (b"\xff\xfe\0\xd8x", b"\xff\xfe\0\xd8x"),
            (b"caf\xe9", b"caf\xe9"),
        ];
        for (file, expected) in files {
            let ((mut reader, encoding), mut text) = (open(file).unwrap(), Vec::new());
            reader.read_to_end(&mut text).unwrap();
            assert_eq!(text, expected);
            assert_eq!(encoding.encode(text), file);
        }
    }
}
