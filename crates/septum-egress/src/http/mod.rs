//! HTTP from the box: each request is parsed once, judged, and written out anew.

mod body;
mod digest;
pub mod frames;
mod gather;
mod head;
mod json;
mod keys;
mod peer;
mod scrubbing;
mod taping;
mod upstream;
mod websocket;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::BoxFuture;
use hyper::body::{Body as _, Incoming};
use hyper::header::{CONTENT_TYPE, EXPECT, HeaderValue};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use septum_policy::{self as policy, Allowed, Payload, Verdict, text::escape};

use self::body::Body;
use self::gather::Gathering;
pub use self::peer::{Peer, Stream};
use self::taping::Take;
use crate::connection::Connection;
use crate::error::Stop;
use crate::tape::Tape;

/// The most that is buffered for one direction of one stream, and so the longest head.
const BUFFER: usize = 128 * 1024;

/// How much TLS may encrypt before it writes. A whole [`BUFFER`] then takes one system call.
pub fn tls_buffer(small: bool) -> usize {
    if small { BUFFER / 2 } else { BUFFER + BUFFER / 8 }
}

/// The HTTP side of one connection.
struct Session {
    connection: Arc<Connection>,
    tls: bool,
    /// Whether the client speaks HTTP/2.
    http2: bool,
    two_lengths: AtomicBool,
    links: upstream::Links,
    /// What goes on once the connection has become a WebSocket.
    upgraded: Mutex<Option<BoxFuture<'static, io::Result<()>>>>,
}

pub async fn serve(connection: &Arc<Connection>, mut client: Peer, tls: bool) -> Result<(), Stop> {
    let opening = client.peek().await?;
    let session = Arc::new(Session {
        connection: connection.clone(),
        tls,
        http2: opening.starts_with(b"PRI "),
        two_lengths: head::has_two_lengths(opening).into(),
        links: Default::default(),
        upgraded: Mutex::default(),
    });
    // Boxed, here and below, so that an idle connection has no room set aside for them.
    let service = service_fn(|request| Box::pin(session.clone().respond(request)));
    if session.http2 {
        let mut server = http2::Builder::new(TokioExecutor::new());
        server
            .auto_date_header(false)
            .max_send_buf_size(BUFFER)
            .max_header_list_size(BUFFER as u32);
        let client = TokioIo::new(Gathering::from(client));
        return Ok(Box::pin(server.serve_connection(client, service)).await?);
    }
    let mut server = http1::Builder::new();
    server.auto_date_header(false).preserve_header_case(true).max_buf_size(BUFFER).half_close(true);
    server.serve_connection(TokioIo::new(client), service).with_upgrades().await?;
    let upgraded = session.upgraded.lock().take();
    match upgraded {
        Some(frames) => Ok(frames.await?),
        None => Ok(()),
    }
}

impl Session {
    /// An error drops the connection or stream without a response.
    async fn respond(self: Arc<Self>, request: Request<Incoming>) -> io::Result<Response<Body>> {
        // A client that waits for leave to send its body has no upload to cut off.
        let waits = !self.http2 && request.headers().contains_key(EXPECT);
        let mut request = request.map(if waits { body::boxed } else { body::lingering });
        let (allowed, fetch) = match self.judge(&mut request).await {
            Ok(judged) => judged,
            Err(stop) => return Ok(self.explain(stop)),
        };
        // Before the tape, which a replay consults only for requests that got this far.
        let keys = match keys::check(&self, &request, &fetch).await {
            Ok(keys) => keys,
            Err(denied) => return Ok(self.explain(denied.into())),
        };
        let socket = head::wants_websocket(&request).then(|| hyper::upgrade::on(&mut request));
        let take = match &self.connection.subject.run.tape {
            Tape::Off => Take::default(),
            Tape::Record(recorder) => {
                Take::begin(&**recorder, &self.asked(&request), &mut request)?
            }
            Tape::Replay(player) => {
                let replayed = taping::replay(&self, &**player, request, socket);
                return Ok(replayed.await.unwrap_or_else(|stop| self.explain(stop)));
            }
        };
        let forwarded = async {
            let scrubber = keys::insert(&self, keys, request.headers_mut()).await?;
            let mut response = self.links.send(&self, request, &allowed).await?;
            if response.status() == StatusCode::SWITCHING_PROTOCOLS {
                let client =
                    socket.ok_or_else(|| io::Error::other("it changed protocol unasked"))?;
                let server = hyper::upgrade::on(&mut response);
                let frames = websocket::relay(client, server, scrubber.clone(), take.clone());
                *self.upgraded.lock() = Some(Box::pin(frames));
            }
            head::pass_back(&mut response)?;
            match scrubber {
                Some(scrubber) => Ok(scrubbing::scrub(response, scrubber)?),
                None => Ok(response),
            }
        };
        let response = match forwarded.await {
            Ok(response) => response,
            // As the server did. The client knows whether its request can be sent again.
            Err(Stop::Failed(error)) if error.kind() == upstream::HUNG_UP => return Err(error),
            Err(stop) => self.explain(self.connection.noted(stop)),
        };
        take.response(response)
    }

    /// Asks policy about exactly what would be sent.
    async fn judge(&self, request: &mut Request<Body>) -> Result<(Allowed, policy::Request), Stop> {
        let Connection { subject, target, leases, denied, .. } = &*self.connection;
        let (method, path) = (request.method().as_str().to_ascii_uppercase(), request.uri().path());
        let mut asked = policy::Request::fetch(&target.host, target.port, &method, path);
        keys::watch_for_strays(self, request, &asked)?;
        if let Some(denied) = denied.get() {
            return Err(denied.clone().into());
        }
        let flaw = match self.two_lengths.swap(false, Ordering::Relaxed) {
            true => Some("the request states two different lengths".into()),
            false => head::flaw(request, target),
        };
        if let Some(flaw) = flaw {
            return Err(subject.refuse(&asked, flaw).into());
        }
        let bare = asked.clone();
        asked.details.query = request.uri().query().map(str::to_owned);
        asked.details.payload = (!request.body().is_end_stream()).then_some(Payload::Unread);
        if subject.run.policy.reads_body(&target.host, target.port) {
            json::show(request, &mut asked).await?;
        }
        let overrides = head::method_overrides(request);
        let under = |method: &String, asked: &policy::Request| {
            let mut other = asked.clone();
            other.operation = method.to_ascii_uppercase();
            other.details.method = Some(other.operation.clone());
            other
        };
        let asks = |request: &policy::Request| subject.policy.preview(request) == Verdict::Ask;
        if asked.details.payload.is_some()
            && subject.run.policy.may_ask()
            && (asks(&asked) || overrides.iter().any(|method| asks(&under(method, &asked))))
        {
            asked.details.payload = Some(digest::of(request.body_mut()).await?);
        }
        for method in &overrides {
            subject.authorize(under(method, &asked), leases).await?;
        }
        Ok((subject.authorize(asked, leases).await?, bare))
    }

    /// A 403 that names the rule, or a 502 that names the cause.
    fn explain(&self, stop: Stop) -> Response<Body> {
        let Connection { subject, target, .. } = &*self.connection;
        let (status, text) = match stop {
            Stop::Denied(denied) => {
                let remedy = denied.remedy.map(|line| format!("To allow it: {}\n", escape(&line)));
                let rule = escape(&denied.rule);
                let text =
                    format!("Septum denied this request: {rule}\n{}", remedy.unwrap_or_default());
                (StatusCode::FORBIDDEN, text)
            }
            Stop::Failed(error) => {
                let causes = policy::text::with_causes(&error);
                let text = format!("Septum has no answer from {target}: {}\n", escape(&causes));
                (StatusCode::BAD_GATEWAY, text)
            }
        };
        // A cause may quote the server.
        let mut response =
            Response::new(body::full(subject.run.secrets.scrubber().whole(text.as_bytes())));
        *response.status_mut() = status;
        let plain = HeaderValue::from_static("text/plain; charset=utf-8");
        response.headers_mut().insert(CONTENT_TYPE, plain);
        response
    }

    fn scheme(&self) -> &'static str {
        if self.tls { "https" } else { "http" }
    }

    fn asked(&self, request: &Request<Body>) -> crate::tape::Asked {
        let (scheme, target) = (self.scheme(), &self.connection.target);
        crate::tape::Asked {
            method: request.method().to_string(),
            url: format!("{scheme}://{target}{}", head::path_and_query(request)),
            headers: taping::listed(request.headers()),
        }
    }
}
