//! The connections to the server that serve one client connection, and end with it.

use std::io;

use futures_util::future::Either;
use hyper::body::Body as _;
use hyper::client::conn::{http1, http2};
use hyper::header::{self, HeaderValue};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use septum_policy::Allowed;
use tokio::io::BufReader;
use tokio::sync::Mutex;

use super::{BUFFER, Body, Gathering, Peer, Session, body, head};
use crate::connection::Connection;
use crate::dial::{Dialled, Proxy, Traffic};
use crate::error::Stop;
use crate::tls;

/// The server closed a connection that had served before, without answering.
pub const HUNG_UP: io::ErrorKind = io::ErrorKind::StaleNetworkFileHandle;

/// rustls alone would read four kilobytes at a time.
const READ_SIZE: usize = 256 * 1024;

/// Several only where an HTTP/2 client meets an HTTP/1 server.
#[derive(Default)]
pub struct Links(Mutex<Vec<Link>>);

struct Link {
    sender: Sender,
    private: bool,
    proxy: Option<Proxy>,
}

enum Sender {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

impl Links {
    pub async fn send(
        &self,
        session: &Session,
        mut request: Request<Body>,
        allowed: &Allowed,
    ) -> Result<Response<Body>, Stop> {
        head::pass_on(&mut request);
        let mut links = self.0.lock().await;
        if let (false, Some(Link { sender: Sender::Http1(sender), .. })) =
            (session.http2, links.last_mut())
        {
            // The client has its last response, so this is ready or closed in a moment.
            let _ = sender.ready().await;
        }
        links.retain(|link| !link.sender.is_closed());
        let usable = |link: &Link| link.sender.is_ready() && (allowed.exact() || !link.private);
        let known = links.iter().position(usable);
        let index = match known {
            Some(index) => index,
            None => {
                links.push(Link::open(session, allowed).await?);
                links.len() - 1
            }
        };
        let link = &mut links[index];
        link.address(session, &mut request).map_err(io::Error::other)?;
        let response = match &mut link.sender {
            Sender::Http1(sender) => Either::Left(sender.send_request(request)),
            Sender::Http2(sender) => Either::Right(sender.send_request(request)),
        };
        drop(links);
        match response.await {
            Ok(response) => Ok(response.map(body::boxed)),
            Err(error) if known.is_some() && !error.is_parse() => {
                Err(io::Error::new(HUNG_UP, error).into())
            }
            Err(error) => Err(error.into()),
        }
    }
}

impl Link {
    async fn open(session: &Session, allowed: &Allowed) -> Result<Self, Stop> {
        let Connection { subject, target, .. } = &*session.connection;
        let traffic = match (session.tls, session.http2) {
            (true, _) => Traffic::Tls,
            (false, false) => Traffic::Http,
            (false, true) => Traffic::Other,
        };
        let Dialled { stream, private, proxy } = session.connection.dial(allowed, traffic).await?;
        let small = subject.is_crowded();
        let sender = if session.tls {
            let verifier = subject.run.outside.verifier();
            let stream = BufReader::with_capacity(if small { 1 } else { READ_SIZE }, stream);
            let mut stream = verifier.connect(stream, &target.host, session.http2).await?;
            stream.get_mut().1.set_buffer_limit(Some(super::tls_buffer(small)));
            let http2 = stream.get_ref().1.alpn_protocol() == Some(tls::HTTP2);
            Sender::over(Peer::new(stream, small), http2).await?
        } else {
            Sender::over(Peer::new(stream, small), session.http2).await?
        };
        Ok(Self { sender, private, proxy })
    }

    /// Names the host as the client did, in the form that this link needs.
    fn address(&self, session: &Session, request: &mut Request<Body>) -> hyper::http::Result<()> {
        let host = match (request.uri().authority(), request.headers().get(header::HOST)) {
            (Some(host), _) => HeaderValue::from_str(host.as_str())?,
            (None, Some(host)) => host.clone(),
            (None, None) => session.connection.target.to_string().try_into()?,
        };
        let (scheme, path) = (session.scheme(), head::path_and_query(request));
        *request.uri_mut() = match (&self.sender, &self.proxy) {
            (Sender::Http1(_), None) => path.parse()?,
            // A proxy goes by the URL, in which a missing port would mean another one.
            (_, Some(_)) => format!("{scheme}://{}{path}", session.connection.target).parse()?,
            _ => format!("{scheme}://{}{path}", host.to_str().unwrap_or_default()).parse()?,
        };
        let has_body = !request.body().is_end_stream();
        let headers = request.headers_mut();
        if let Sender::Http2(_) = self.sender {
            headers.remove(header::HOST);
            return Ok(());
        }
        headers.insert(header::HOST, host);
        if has_body && !headers.contains_key(header::CONTENT_LENGTH) {
            headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
        if let Some(credentials) = self.proxy.as_ref().and_then(|proxy| proxy.credentials.clone()) {
            headers.insert(header::PROXY_AUTHORIZATION, credentials);
        }
        Ok(())
    }
}

impl Sender {
    async fn over(stream: Peer, http2: bool) -> hyper::Result<Self> {
        if http2 {
            let mut client = http2::Builder::new(TokioExecutor::new());
            client.max_send_buf_size(BUFFER).max_header_list_size(BUFFER as u32);
            let stream = TokioIo::new(Gathering::from(stream));
            let (sender, driver) = client.handshake(stream).await?;
            tokio::spawn(driver);
            return Ok(Self::Http2(sender));
        }
        let mut client = http1::Builder::new();
        client.preserve_header_case(true).max_buf_size(BUFFER);
        let (sender, driver) = client.handshake(TokioIo::new(stream)).await?;
        tokio::spawn(driver.with_upgrades());
        Ok(Self::Http1(sender))
    }

    fn is_ready(&self) -> bool {
        match self {
            Self::Http1(sender) => sender.is_ready(),
            Self::Http2(sender) => sender.is_ready(),
        }
    }

    fn is_closed(&self) -> bool {
        match self {
            Self::Http1(sender) => sender.is_closed(),
            Self::Http2(sender) => sender.is_closed(),
        }
    }
}
