//! A mock HTTPS API on loopback, and its client: does a token arrive that the client never had?

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};

/// A reserved name, looked up only inside a wrapper that was told to resolve it.
pub const HOST: &str = "api.probe.test";
const PATIENCE: Option<Duration> = Some(Duration::from_secs(5));

pub struct Server {
    pub port: u16,
    /// Self-signed, in PEM.
    pub certificate: String,
    /// The head of each request.
    pub requests: Receiver<String>,
    listener: TcpListener,
}

impl Server {
    pub fn start() -> io::Result<Self> {
        let identity =
            rcgen::generate_simple_self_signed([HOST.into()]).map_err(io::Error::other)?;
        let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key);
        let config = Arc::new(config.map_err(io::Error::other)?);
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let (sender, requests) = channel();
        let accepting = listener.try_clone()?;
        let serve = move |stream: TcpStream| -> io::Result<()> {
            stream.set_read_timeout(PATIENCE)?;
            let mut tls = StreamOwned::new(
                ServerConnection::new(config.clone()).map_err(io::Error::other)?,
                stream,
            );
            sender.send(head(&mut tls)?).map_err(io::Error::other)?;
            tls.write_all(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
        };
        std::thread::spawn(move || {
            accepting.incoming().map_while(Result::ok).for_each(|stream| drop(serve(stream)))
        });
        Ok(Self {
            port: listener.local_addr()?.port(),
            certificate: identity.cert.pem(),
            requests,
            listener,
        })
    }
}

impl Drop for Server {
    /// Makes the thread's `accept` fail, which ends it.
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&self.listener, rustix::net::Shutdown::Both);
    }
}

/// Calls the API as an SDK would, trusting what `SSL_CERT_FILE` names.
pub fn call(address: &str, port: &str, token: &str) -> io::Result<String> {
    let bundle = std::env::var_os("SSL_CERT_FILE")
        .ok_or_else(|| io::Error::other("SSL_CERT_FILE is not set"))?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        CertificateDer::pem_file_iter(bundle).map_err(io::Error::other)?.map_while(Result::ok),
    );
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let connection =
        ClientConnection::new(config.into(), HOST.try_into().map_err(io::Error::other)?);
    let stream = TcpStream::connect(format!("{address}:{port}"))?;
    stream.set_read_timeout(PATIENCE)?;
    let mut tls = StreamOwned::new(connection.map_err(io::Error::other)?, stream);
    tls.write_all(
        format!("GET / HTTP/1.1\r\nHost: {HOST}:{port}\r\nAuthorization: Bearer {token}\r\n\r\n")
            .as_bytes(),
    )?;
    head(&mut tls)
}

#[expect(deprecated, reason = "for want of post-quantum key exchange, which a mock can do without")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn head(stream: impl Read) -> io::Result<String> {
    let lines = BufReader::new(stream.take(16 << 10)).lines();
    let lines = lines.take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    Ok(lines.collect::<io::Result<Vec<_>>>()?.join("\n"))
}
