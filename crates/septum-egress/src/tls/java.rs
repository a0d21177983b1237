//! Java ignores the PEM variables, and announces `JAVA_TOOL_OPTIONS` on every start. So its own
//! `cacerts` file is covered with one made for the run.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use sha1::{Digest, Sha1};

use super::trust;
use crate::egress::HostEnv;

/// The stores of the distribution, of `JAVA_HOME` and of the `java` on `PATH`.
pub fn stores(host_env: &HostEnv) -> Vec<PathBuf> {
    let path = host_env("PATH").unwrap_or_default();
    let java = std::env::split_paths(&path).map(|bin| bin.join("java")).find(|java| java.exists());
    let on_path = java.and_then(|java| Some(java.canonicalize().ok()?.parent()?.parent()?.into()));
    let homes = [on_path, host_env("JAVA_HOME").map(PathBuf::from)].into_iter().flatten();
    let mut stores: Vec<_> = homes
        .flat_map(|home| ["lib", "jre/lib"].map(|lib| home.join(lib).join("security/cacerts")))
        .chain(["/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"].map(PathBuf::from))
        .filter(|store| store.is_file())
        .filter_map(|store| store.canonicalize().ok())
        .collect();
    stores.sort();
    stores.dedup();
    stores
}

/// Writes the certificates of a PEM bundle in the JKS format, under Java's default password.
pub fn write_store(mut bundle: &File, mut to: &File) -> io::Result<()> {
    const HEADER: &[u8] = b"\xfe\xed\xfe\xed\0\0\0\x02";
    const TRUSTED_CERTIFICATE: u32 = 2;

    let mut store = BufWriter::with_capacity(trust::PIECE, to);
    store.write_all(&[HEADER, &[0; 4]].concat())?;
    let mut count = 0_u32;
    bundle.rewind()?;
    trust::for_each_certificate(bundle, |der| {
        count += 1;
        let (alias, made) = (count.to_string(), 0_u64);
        let fields: [&[u8]; 7] = [
            &TRUSTED_CERTIFICATE.to_be_bytes(),
            &(alias.len() as u16).to_be_bytes(),
            alias.as_bytes(),
            &made.to_be_bytes(),
            b"\0\x05X.509",
            &(der.len() as u32).to_be_bytes(),
            der,
        ];
        fields.into_iter().try_for_each(|field| store.write_all(field))
    })?;
    store.into_inner()?.write_all_at(&count.to_be_bytes(), HEADER.len() as u64)?;

    // The seal covers the count, so it takes a second pass.
    let password: Vec<_> = "changeit".encode_utf16().flat_map(u16::to_be_bytes).collect();
    let mut seal = Sha1::new_with_prefix(password).chain_update("Mighty Aphrodite");
    to.rewind()?;
    io::copy(&mut BufReader::with_capacity(trust::PIECE, to), &mut seal)?;
    to.write_all(&seal.finalize())
}
