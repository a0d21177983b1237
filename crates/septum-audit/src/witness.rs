//! A witness keeps checkpoints where the key's holder cannot change them.

use std::collections::BTreeMap;
use std::net::{ToSocketAddrs, UdpSocket};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fmt, io};

use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

use crate::error::{Error, Result};
use crate::event::field;
use crate::frame::Head;
use crate::key::Key;
use crate::ledger::{Anchors, Entry};
use crate::lines::Lines;

const PATIENCE: Duration = Duration::from_secs(5);

/// Where checkpoints go: `syslog`, `syslog:/path/of/socket`, `syslog://HOST:PORT` (UDP), or an
/// `http://` or `https://` address that takes a POST for each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Witness {
    Syslog(PathBuf),
    RemoteSyslog(String),
    Http(Uri),
}

/// The checkpoints in a file of what a witness received, by run. Other lines, and whatever
/// syslog put before a checkpoint, are skipped.
///
/// Signatures are not checked here: someone who replaced the key must not thereby silence the
/// witness.
pub fn read_witnessed(path: &Path) -> Result<BTreeMap<String, Anchors>> {
    let mut runs = BTreeMap::<String, Anchors>::new();
    let mut take = |line: &[u8]| {
        for start in memchr::memchr_iter(b'{', line).take(64) {
            let entry =
                serde_json::Deserializer::from_slice(&line[start..]).into_iter::<Entry>().next();
            if let Some(Ok(entry)) = entry {
                runs.entry(entry.run_id.into()).or_default().0.extend(entry.head());
            }
        }
    };
    let mut lines = Lines::open(path)?;
    while let Some(line) = lines.next_line()? {
        take(line);
    }
    take(lines.fragment());
    runs.retain(|_, anchors| !anchors.is_empty());
    Ok(runs)
}

impl FromStr for Witness {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let web = |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https"));
        let is_path = |path: &&str| path.starts_with('/') && !path.starts_with("//");
        if text == "syslog" {
            Ok(Self::Syslog("/dev/log".into()))
        } else if let Some(address) = text.strip_prefix("syslog://").filter(|a| a.contains(':')) {
            Ok(Self::RemoteSyslog(address.into()))
        } else if let Some(path) = text.strip_prefix("syslog:").filter(is_path) {
            Ok(Self::Syslog(path.into()))
        } else {
            text.parse().ok().filter(web).map(Self::Http).ok_or_else(|| Error::Witness {
                witness: format!("{text:?}"),
                cause: "expected syslog, syslog:/SOCKET, syslog://HOST:PORT or an http(s) address"
                    .into(),
            })
        }
    }
}

/// Names the witness without the password, path or query, any of which may be a secret.
impl fmt::Display for Witness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syslog(path) => write!(f, "syslog:{}", path.display()),
            Self::RemoteSyslog(address) => write!(f, "syslog://{address}"),
            Self::Http(uri) => f.write_str(uri.host().unwrap_or_default()),
        }
    }
}

impl Witness {
    fn deliver(&self, message: &[u8]) -> io::Result<()> {
        // Facility authpriv, severity info.
        let datagram = [b"<86>septum: ", message].concat();
        match self {
            Self::Syslog(path) => {
                let socket = UnixDatagram::unbound()?;
                socket.set_write_timeout(Some(PATIENCE))?;
                socket.send_to(&datagram, path)?;
            }
            Self::RemoteSyslog(address) => {
                let to = address.to_socket_addrs()?.next().ok_or(io::ErrorKind::NotFound)?;
                let from = if to.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" };
                UdpSocket::bind(from)?.send_to(&datagram, to)?;
            }
            Self::Http(uri) => {
                #[allow(
                    deprecated,
                    reason = "no post-quantum exchange, but a checkpoint is no secret"
                )]
                let provider = rustls::crypto::ring::default_provider();
                let tls = TlsConfig::builder()
                    .root_certs(RootCerts::PlatformVerifier)
                    .unversioned_rustls_crypto_provider(provider.into());
                let config = ureq::Agent::config_builder()
                    .timeout_global(Some(PATIENCE))
                    .max_redirects(0)
                    .tls_config(tls.build());
                let request = config.build().new_agent().post(uri).content_type("application/json");
                let status = request.send(message).map_err(ureq::Error::into_io)?.status();
                if !status.is_success() {
                    return Err(io::Error::other(format!("it answered {status}")));
                }
            }
        }
        Ok(())
    }
}

/// Delivers checkpoints from a thread, so that a slow witness does not slow the run.
pub(crate) struct Courier {
    witness: Witness,
    under_way: Option<(Sender<Vec<u8>>, Delivery)>,
}

type Delivery = JoinHandle<io::Result<()>>;

impl Courier {
    pub fn new(witness: Witness) -> Self {
        Self { witness, under_way: None }
    }

    pub fn send(&mut self, key: &Key, run_id: &str, head: Head) {
        let mut message = br#"{"v":1"#.to_vec();
        field(&mut message, "run_id", run_id);
        Entry::write_head(&mut message, head);
        field(&mut message, "signature", &String::from_utf8_lossy(&key.sign(&head.hash)));
        field(&mut message, "key", &key.public().to_string());
        message.extend_from_slice(b"}\n");

        let (queue, _) = self.under_way.get_or_insert_with(|| {
            let (queue, waiting) = mpsc::channel::<Vec<u8>>();
            let witness = self.witness.clone();
            // Each checkpoint vouches for all before it, so only the newest one has to arrive.
            let deliver_all = move || {
                let mut outcome = Ok(());
                for next in &waiting {
                    outcome = witness.deliver(&waiting.try_iter().last().unwrap_or(next));
                }
                outcome
            };
            (queue, thread::spawn(deliver_all))
        });
        // The thread only ends early by panicking, which `flush` reports.
        let _ = queue.send(message);
    }

    /// Waits for the newest checkpoint to arrive, and leaves no thread behind.
    pub fn flush(&mut self) -> Result<()> {
        let Some((queue, thread)) = self.under_way.take() else { return Ok(()) };
        drop(queue);
        let outcome = thread.join().unwrap_or_else(|_| Err(io::Error::other("delivery panicked")));
        outcome.map_err(|cause| Error::Witness {
            witness: self.witness.to_string(),
            cause: format!("it did not take the checkpoint: {cause}"),
        })
    }
}
