//! TLS towards real servers, always verified against the host's certificates.

use std::io;
use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use septum_policy::HostName;
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::trust::{self, HostTrust};
use super::{HTTP1, HTTP2, PROVIDER};
use crate::egress::HostEnv;

pub struct Verifier(Result<TlsConnector, rustls::Error>);

impl Verifier {
    pub fn new(host_env: &HostEnv) -> Self {
        let mut roots = RootCertStore::empty();
        let mut add = |der: &[u8]| {
            roots.add_parsable_certificates([der.into()]);
            Ok(())
        };
        let HostTrust { system, added, .. } = HostTrust::read(host_env);
        // What cannot be read is not trusted.
        let _ = system.map(|system| trust::for_each_certificate(system, &mut add));
        let _ = trust::for_each_certificate(&added[..], add);
        let builder = ClientConfig::builder_with_provider(PROVIDER.clone());
        Self(builder.with_safe_default_protocol_versions().map(|builder| {
            Arc::new(builder.with_root_certificates(roots).with_no_client_auth()).into()
        }))
    }

    pub async fn connect(
        &self,
        server: BufReader<TcpStream>,
        host: &HostName,
        offer_http2: bool,
    ) -> io::Result<TlsStream<BufReader<TcpStream>>> {
        let name = match host.ip() {
            Some(ip) => ServerName::from(ip),
            None => ServerName::try_from(host.to_string()).map_err(io::Error::other)?,
        };
        let protocols = offer_http2.then_some(HTTP2).into_iter().chain([HTTP1]).map(Vec::from);
        let connector = self.0.as_ref().map_err(|error| io::Error::other(error.clone()))?;
        connector.with_alpn(protocols.collect()).connect(name, server).await
    }
}
