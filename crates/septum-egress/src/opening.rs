//! Tells from a connection's first bytes what it carries, and leaves those bytes unread.

use std::io;

use rustix::net::RecvFlags;
use rustls::server::Acceptor;
use tokio::io::Interest;
use tokio::net::TcpStream;

/// More than any TLS hello or request line that a real client sends.
const LONGEST: usize = 32 * 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Opening {
    Silent,
    /// Text without a line end yet: a slow request line, or some other protocol.
    Unclear,
    /// The start of a TLS hello or of an HTTP request.
    Partial,
    /// A TLS hello, with the server name in it.
    Tls(Option<String>),
    /// TLS whose server name cannot be made out.
    Malformed,
    Http,
    /// No server would take it for TLS or HTTP.
    Other,
}

impl Opening {
    pub fn is_settled(&self) -> bool {
        !matches!(self, Self::Silent | Self::Unclear | Self::Partial)
    }

    /// Keeps `self` up to date until it is settled, or the client has no more to say.
    pub async fn watch(&mut self, client: &TcpStream) -> io::Result<()> {
        while !self.is_settled() {
            let closed = client.ready(Interest::READABLE).await?.is_read_closed();
            let peeked = client.try_io(Interest::READABLE, || {
                let mut buffer = [const { std::mem::MaybeUninit::uninit() }; LONGEST];
                let ((bytes, _), _) = rustix::net::recv(client, &mut buffer, RecvFlags::PEEK)?;
                *self = Self::of(bytes);
                // Unread bytes keep a socket readable, so ask to be woken for new ones only.
                if self.is_settled() { Ok(()) } else { Err(io::ErrorKind::WouldBlock.into()) }
            });
            match peeked {
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                _ if closed => break,
                _ => {}
            }
        }
        Ok(())
    }

    pub fn of(bytes: &[u8]) -> Self {
        match bytes {
            [] => Self::Silent,
            [0x14..=0x17] => Self::Unclear,
            [0x16, 3, ..] => hello(bytes),
            // Some servers skip other records before a hello, or accept one in SSL 2's form.
            [0x14..=0x17, 3, ..] | [0x80..=0xff, _, 1, 3, ..] => Self::Malformed,
            [0x80..=0xff] | [0x80..=0xff, _] | [0x80..=0xff, _, 1] => Self::Unclear,
            _ => first_line(bytes),
        }
    }
}

fn hello(bytes: &[u8]) -> Opening {
    let (mut acceptor, mut rest) = (Acceptor::default(), bytes);
    while !rest.is_empty() {
        match acceptor.read_tls(&mut rest).map(|_| acceptor.accept()) {
            Ok(Ok(Some(hello))) => {
                return Opening::Tls(hello.client_hello().server_name().map(str::to_owned));
            }
            Ok(Ok(None)) => {}
            _ => return Opening::Malformed,
        }
    }
    if bytes.len() < LONGEST { Opening::Partial } else { Opening::Malformed }
}

/// Errs towards HTTP: servers forgive leading blank lines, odd spacing and a missing version.
fn first_line(bytes: &[u8]) -> Opening {
    const METHODS: [&[u8]; 8] =
        [b"GET", b"HEAD", b"POST", b"PUT", b"PATCH", b"DELETE", b"OPTIONS", b"PRI"];
    let text = bytes.trim_ascii_start();
    if text.first().is_some_and(|first| !first.is_ascii_graphic() && *first != 0x0b) {
        return Opening::Other;
    }
    let line = text.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let method = words.next().is_some_and(|word| METHODS.contains(&word));
    if line.windows(5).any(|five| five.eq_ignore_ascii_case(b"HTTP/")) || bytes.len() == LONGEST {
        Opening::Http
    } else if line.len() == text.len() {
        if method { Opening::Partial } else { Opening::Unclear }
    } else if method && words.next().is_some_and(|path| path.starts_with(b"/")) {
        Opening::Http
    } else {
        Opening::Other
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rustls::{ClientConfig, ClientConnection, RootCertStore};

    use super::*;

    fn real_hello(record_size: Option<usize>) -> Vec<u8> {
        let roots = RootCertStore::empty();
        let mut config = ClientConfig::builder_with_provider(crate::tls::PROVIDER.clone())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.max_fragment_size = record_size;
        let name = "api.test".try_into().unwrap();
        let mut client = ClientConnection::new(Arc::new(config), name).unwrap();
        let mut bytes = Vec::new();
        while client.write_tls(&mut bytes).unwrap() > 0 {}
        bytes
    }

    #[test]
    fn a_hello_is_waited_for_however_it_is_cut() {
        for hello in [real_hello(None), real_hello(Some(32))] {
            assert_eq!(Opening::of(&hello), Opening::Tls(Some("api.test".into())));
            assert!((0..hello.len()).all(|cut| !Opening::of(&hello[..cut]).is_settled()));
        }
    }

    #[test]
    fn lenient_http_is_http_and_other_protocols_are_not() {
        let cases: [(&[u8], _); 12] = [
            (b"GET / HTTP/1.1\r\n", Opening::Http),
            (b"\r\n\r\nBREW\t/\thttp/1.1\n", Opening::Http),
            (b"GET /old\r\n", Opening::Http),
            (b"SSH-2.0-x / HTTP/1.1\r\n", Opening::Http),
            (b"PRI * HTTP/2.0\r\n", Opening::Http),
            (b"GET /slow", Opening::Partial),
            (b"ping", Opening::Unclear),
            (b"SSH-2.0-OpenSSH_9.2\r\n", Opening::Other),
            (b"GET key\r\n", Opening::Other),
            (b"\0\0\0\x08\x04\xd2\x16\x2f", Opening::Other),
            (b"\x15\x03\x01\0\x02\x01\x5a", Opening::Malformed),
            (b"\x80\x2e\x01\x03\x03", Opening::Malformed),
        ];
        for (bytes, expected) in cases {
            assert_eq!(Opening::of(bytes), expected, "{}", bytes.escape_ascii());
        }
    }
}
