//! The certificates that the host trusts.
//!
//! This runs before the command starts, so PEM is copied as text and only Java's store decodes it.

use std::fs::File;
use std::io::Read;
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

pub struct HostTrust {
    /// PEM: the system's certificates, then those that the user's variables add.
    pub bundle: Vec<u8>,
    /// Where in `bundle` the certificates begin that Node would not have.
    pub beyond_node: usize,
}

impl HostTrust {
    pub fn read(host_env: &HostEnv) -> Self {
        let mut bundle = Vec::with_capacity(256 * 1024);
        let system = system_bundle().filter(|path| {
            File::open(path).and_then(|mut file| file.read_to_end(&mut bundle)).is_ok()
        });
        bundle.push(b'\n');
        let is_system = |path: &PathBuf| system.is_some_and(|system| path == Path::new(system));
        let beyond_node = match host_env(NODE_VARIABLE) {
            Some(path) if is_system(&path.clone().into()) => 0,
            _ => bundle.len(),
        };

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
                bundle.extend([BEGIN, block, END, b"\n"].concat());
            }
        }
        Self { bundle, beyond_node }
    }

    pub fn add(&mut self, der: &[u8]) {
        let encoded = BASE64_STANDARD.encode(der);
        for line in [BEGIN].into_iter().chain(encoded.as_bytes().chunks(64)).chain([END]) {
            self.bundle.extend(line);
            self.bundle.push(b'\n');
        }
    }
}

pub fn system_bundle() -> Option<&'static str> {
    SYSTEM_BUNDLES.into_iter().find(|path| Path::new(path).is_file())
}

/// The DER of each certificate in `pem`.
pub fn certificates(pem: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let mut joined = Vec::new();
    blocks(pem).filter_map(move |block| {
        joined.clear();
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', block).chain([block.len()]) {
            joined.extend_from_slice(block[start..end].trim_ascii());
            start = end;
        }
        BASE64_STANDARD.decode(&joined).ok()
    })
}

/// The text between each pair of markers.
fn blocks(pem: &[u8]) -> impl Iterator<Item = &[u8]> {
    memmem::find_iter(pem, BEGIN).filter_map(|at| {
        let rest = &pem[at + BEGIN.len()..];
        let (block, after) = rest.split_at(memchr::memchr(b'-', rest)?);
        after.starts_with(END).then_some(block)
    })
}
