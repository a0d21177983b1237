//! Git's form of a patch for content that is no text.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use sha1::{Digest, Sha1};

const DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/// The name of a blob where there is no repository to ask.
pub(super) fn blob_id(content: &[u8]) -> String {
    let digest =
        Sha1::new().chain_update(format!("blob {}\0", content.len())).chain_update(content);
    format!("{:x}", digest.finalize())
}

/// The lines of a hunk that holds all of `content`: deflated, then 52 bytes a line in base 85,
/// each line led by a letter for its length.
pub(super) fn literal(content: &[u8]) -> io::Result<Vec<Vec<u8>>> {
    let mut deflated = ZlibEncoder::new(Vec::new(), Compression::fast());
    deflated.write_all(content)?;
    let encode = |bytes: &[u8]| {
        let words = bytes.chunks(4).map(|word| {
            (0..4).fold(0, |sum, at| sum << 8 | u32::from(*word.get(at).unwrap_or(&0)))
        });
        let digits = words.flat_map(|word| {
            (0..5).rev().map(move |power| DIGITS[(word / 85u32.pow(power) % 85) as usize])
        });
        [DIGITS[9 + bytes.len()]].into_iter().chain(digits).collect()
    };
    let head = format!("literal {}", content.len()).into_bytes();
    Ok([head]
        .into_iter()
        .chain(deflated.finish()?.chunks(52).map(encode))
        .chain([Vec::new()])
        .collect())
}
