//! The certificates that the host trusts, and how the box's tools come to trust them and the run's.
//!
//! This runs before the command starts, so PEM is copied as text and only Java's store decodes it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem;

use super::{Authority, java};
use crate::Furnishings;
use crate::egress::HostEnv;

/// Where Debian, Fedora, SUSE and Alpine keep their bundles.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// Each names a whole bundle: honoured on the host, and set in the box.
const BUNDLE_VARIABLES: [&str; 12] = [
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
const NODE_VARIABLE: &str = "NODE_EXTRA_CA_CERTS";

const BEGIN: &[u8] = b"-----BEGIN CERTIFICATE-----";
const END: &[u8] = b"-----END CERTIFICATE-----";

pub struct HostTrust {
    /// PEM: the system's certificates, then those that the user's variables add.
    pub bundle: Vec<u8>,
    /// Where in `bundle` the certificates begin that Node would not have.
    beyond_node: usize,
    system: Option<&'static str>,
}

impl HostTrust {
    pub fn read(host_env: &HostEnv) -> Self {
        let mut bundle = Vec::with_capacity(256 * 1024);
        let mut append = |path: &Path| File::open(path)?.read_to_end(&mut bundle);
        let system = SYSTEM_BUNDLES.into_iter().find(|path| append(path.as_ref()).is_ok());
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
        Self { bundle, beyond_node, system }
    }
}

/// Has the box trust what the host trusts, for TLS that is passed through, and `authority`.
pub fn furnish(authority: &Authority, host_env: &HostEnv, furnishings: &mut Furnishings) {
    const BUNDLE: &str = "/run/septum/ca-bundle.pem";
    const EXTRA: &str = "/run/septum/ca-extra.pem";
    const JAVA: &str = "/run/septum/cacerts";

    let HostTrust { mut bundle, beyond_node, system } = HostTrust::read(host_env);
    let encoded = BASE64_STANDARD.encode(authority.certificate());
    for line in [BEGIN].into_iter().chain(encoded.as_bytes().chunks(64)).chain([END]) {
        bundle.extend(line);
        bundle.push(b'\n');
    }

    let Furnishings { env, files, covers, .. } = furnishings;
    env.extend(BUNDLE_VARIABLES.map(|name| (name.into(), BUNDLE.into())));
    if beyond_node == 0 {
        env.push((NODE_VARIABLE.into(), BUNDLE.into()));
    } else {
        env.push((NODE_VARIABLE.into(), EXTRA.into()));
        files.push((EXTRA.into(), bundle[beyond_node..].to_vec()));
    }
    let stores = java::stores(host_env);
    if !stores.is_empty() {
        files.push((JAVA.into(), java::key_store(&bundle)));
        covers.extend(stores.into_iter().map(|store| (JAVA.into(), store)));
    }
    covers.extend(system.and_then(|path| Some((BUNDLE.into(), std::fs::canonicalize(path).ok()?))));
    files.push((BUNDLE.into(), bundle));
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
