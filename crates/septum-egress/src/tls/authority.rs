//! The certificate authority of one run. Its key exists only in the supervisor's memory.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use septum_policy::HostName;
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::{HTTP1, HTTP2, PROVIDER};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const REMEMBERED_HOSTS: usize = 256;

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    servers: Mutex<HashMap<HostName, Arc<ServerConfig>>>,
}

impl Authority {
    pub fn new() -> Result<Self, rcgen::Error> {
        let key = new_key()?;
        // A name of its own, since a run inside a run trusts two such authorities.
        let tag: String = key.public_key_raw()[1..7].iter().map(|b| format!("{b:02x}")).collect();
        let mut params = params(&format!("Septum run {tag}"), Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Ok(Self { issuer: CertifiedIssuer::self_signed(params, key)?, servers: Mutex::default() })
    }

    pub fn certificate(&self) -> &[u8] {
        self.issuer.der()
    }

    /// Answers a client's hello as `host`.
    pub async fn terminate(
        &self,
        client: TcpStream,
        host: &HostName,
    ) -> io::Result<TlsStream<TcpStream>> {
        let known = self.servers.lock().get(host).cloned();
        let server = match known {
            Some(server) => server,
            None => {
                let server = Arc::new(self.server(host).map_err(io::Error::other)?);
                let mut servers = self.servers.lock();
                if servers.len() == REMEMBERED_HOSTS {
                    servers.clear();
                }
                servers.insert(host.clone(), server.clone());
                server
            }
        };
        TlsAcceptor::from(server).accept(client).await
    }

    fn server(
        &self,
        host: &HostName,
    ) -> Result<ServerConfig, Box<dyn std::error::Error + Send + Sync>> {
        let mut names = vec![host.ip().map_or_else(|| host.to_string(), |ip| ip.to_string())];
        if host.is_local() {
            names.extend(["localhost", "127.0.0.1", "::1"].map(String::from));
        }
        let mut params = params("Septum proxy", names)?;
        // Python's strict mode wants all of these.
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = new_key()?;
        let certificate = params.signed_by(&key, &self.issuer)?.into();

        let mut server = ServerConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![certificate],
                PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
            )?;
        server.alpn_protocols = vec![HTTP2.into(), HTTP1.into(), b"http/1.0".into()];
        server.ignore_client_order = true;
        server.send_tls13_tickets = 0;
        Ok(server)
    }
}

/// The library's default, P-384, would add a millisecond to start-up and to each handshake.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn params(title: &str, names: Vec<String>) -> Result<CertificateParams, rcgen::Error> {
    let now = rcgen::date_time_ymd(1970, 1, 1) + UNIX_EPOCH.elapsed().unwrap_or_default();
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, title);
    (params.not_before, params.not_after) = (now - DAY, now + DAY * 365);
    Ok(params)
}
