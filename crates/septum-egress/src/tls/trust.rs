//! The certificates that the host trusts.
//!
//! This runs before the command starts, so PEM is copied as text and only Java's store decodes it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem;

use crate::egress::HostEnv;

/// Where Debian, Fedora, SUSE and Alpine keep their bundles.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// Each names a whole bundle: honoured on the host, and set in the box.
pub const BUNDLE_VARIABLES: [&str; 12] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "NIX_SSL_CERT_FILE",
    "AWS_CA_BUNDLE",
    "DENO_CERT",
    "HTTPLIB2_CA_CERTS",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
];

/// Node has roots of its own, and parses this file at every start.
pub const NODE_VARIABLE: &str = "NODE_EXTRA_CA_CERTS";

const BEGIN: &[u8] = b"-----BEGIN CERTIFICATE-----";
const END: &[u8] = b"-----END CERTIFICATE-----";

/// A bundle is read in pieces of this size, since fresh memory for all of it is slow to come by.
pub const PIECE: usize = 32 * 1024;

pub struct HostTrust {
    /// The system's bundle.
    pub system: Option<File>,
    /// PEM: what the user's variables add. It begins with a line break.
    pub added: Vec<u8>,
    /// Whether Node has the system's certificates only through its variable.
    pub node_lacks_system: bool,
}

impl HostTrust {
    pub fn read(host_env: &HostEnv) -> Self {
        let opened = system_bundle().and_then(|path| Some((path, File::open(path).ok()?)));
        let (system, file) = opened.unzip();
        let is_system = |path: &PathBuf| system.is_some_and(|system| path == Path::new(system));
        let node_lacks_system = host_env(NODE_VARIABLE).is_some_and(|path| is_system(&path.into()));

        let mut added = vec![b'\n'];
        let variables = BUNDLE_VARIABLES.into_iter().chain([NODE_VARIABLE]);
        let mut files: Vec<PathBuf> =
            variables.filter_map(|name| Some(host_env(name)?.into())).collect();
        for directory in std::env::split_paths(&host_env("SSL_CERT_DIR").unwrap_or_default()) {
            if system.is_none_or(|system| Path::new(system).parent() != Some(&directory)) {
                let entries = directory.read_dir().into_iter().flatten().flatten();
                files.extend(entries.map(|entry| entry.path()));
            }
        }
        files.sort();
        files.dedup();
        for path in files.iter().filter(|path| !is_system(path) && path.is_file()) {
            // Certificates only: such a file may hold a private key too.
            for block in blocks(&std::fs::read(path).unwrap_or_default()) {
                added.extend([BEGIN, block, END, b"\n"].concat());
            }
        }
        Self { system: file, added, node_lacks_system }
    }

    pub fn add(&mut self, der: &[u8]) {
        let encoded = BASE64_STANDARD.encode(der);
        for line in [BEGIN].into_iter().chain(encoded.as_bytes().chunks(64)).chain([END]) {
            self.added.extend(line);
            self.added.push(b'\n');
        }
    }
}

pub fn system_bundle() -> Option<&'static str> {
    SYSTEM_BUNDLES.into_iter().find(|path| Path::new(path).is_file())
}

/// Shows `each` the DER of every certificate in `pem`.
pub fn for_each_certificate(
    mut pem: impl Read,
    mut each: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let (mut text, mut joined, mut der) = (Vec::with_capacity(PIECE), Vec::new(), Vec::new());
    loop {
        // More than a piece only for a certificate of about that size.
        let room = PIECE.saturating_sub(text.len()).max(PIECE / 4);
        if pem.by_ref().take(room as u64).read_to_end(&mut text)? == 0 {
            return Ok(());
        }
        for block in blocks(&text) {
            joined.clear();
            der.clear();
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', block).chain([block.len()]) {
                joined.extend_from_slice(block[start..end].trim_ascii());
                start = end;
            }
            if BASE64_STANDARD.decode_vec(&joined, &mut der).is_ok() {
                each(&der)?;
            }
        }
        text.drain(..memmem::rfind(&text, END).map_or(0, |at| at + END.len()));
    }
}

/// The text between each pair of markers.
fn blocks(pem: &[u8]) -> impl Iterator<Item = &[u8]> {
    memmem::find_iter(pem, BEGIN).filter_map(|at| {
        let rest = &pem[at + BEGIN.len()..];
        let (block, after) = rest.split_at(memchr::memchr(b'-', rest)?);
        after.starts_with(END).then_some(block)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_certificate_is_found_wherever_the_pieces_end() {
        let mut random = fastrand::Rng::with_seed(1);
        let sizes = (1..400).map(|n| n * 7).chain([3 * PIECE, 1]);
        let ders: Vec<Vec<u8>> =
            sizes.map(|size| (0..size).map(|_| random.u8(..)).collect()).collect();
        let mut trust = HostTrust { system: None, added: Vec::new(), node_lacks_system: false };
        for der in &ders {
            trust.add(der);
            trust.added.extend([b"# a comment\n", BEGIN, b"\n!\n", END, b"\r\n"].concat());
        }
        let mut found = Vec::new();
        let note = |der: &[u8]| {
            found.push(der.to_vec());
            Ok(())
        };
        for_each_certificate(&trust.added[..], note).unwrap();
        assert!(found == ders);
    }
}
