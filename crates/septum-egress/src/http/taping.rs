//! Copies an exchange to the tape, or plays one back.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, BodyStream};
use hyper::body::{Body as _, Frame};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::upgrade::OnUpgrade;
use hyper::{Request, Response, StatusCode};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::{Body, Session, body, websocket};
use crate::error::Stop;
use crate::tape::{Asked, Event, Headers, Player, Recorder, Track};

/// The recording of one exchange, if there is one.
#[derive(Clone, Default)]
pub struct Take(Option<Arc<Mutex<Box<dyn Track>>>>);

impl Take {
    pub fn begin(
        recorder: &dyn Recorder,
        asked: &Asked,
        request: &mut Request<Body>,
    ) -> io::Result<Self> {
        let take = Self(Some(Arc::new(Mutex::new(recorder.begin(asked)?))));
        // Compressed frames would be unreadable on the tape.
        request.headers_mut().remove(header::SEC_WEBSOCKET_EXTENSIONS);
        take.copy(request.body_mut(), |frame| Some(Event::Sent(frame?.data_ref()?.to_vec())));
        Ok(take)
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    pub fn append(&self, event: impl FnOnce() -> Event) -> io::Result<()> {
        self.0.as_ref().map_or(Ok(()), |track| track.lock().append(event()))
    }

    pub fn response(&self, mut response: Response<Body>) -> io::Result<Response<Body>> {
        let status = response.status().as_u16();
        self.append(|| Event::Head { status, headers: listed(response.headers()) })?;
        self.copy(response.body_mut(), |frame| match frame {
            Some(frame) if frame.is_data() => Some(Event::Received(frame.data_ref()?.to_vec())),
            Some(frame) => Some(Event::Trailers(listed(frame.trailers_ref()?))),
            None => Some(Event::Broken),
        });
        Ok(response)
    }

    /// `event` is given `None` where the body fails.
    fn copy(&self, body: &mut Body, event: fn(Option<&Frame<Bytes>>) -> Option<Event>) {
        if self.is_on() && !body.is_end_stream() {
            let take = self.clone();
            *body = body::streamed(BodyStream::new(std::mem::take(body)).map(move |frame| {
                event(frame.as_ref().ok()).map_or(Ok(()), |event| take.append(|| event))?;
                frame
            }));
        }
    }
}

pub async fn replay(
    session: &Session,
    player: &dyn Player,
    mut request: Request<Body>,
    socket: Option<OnUpgrade>,
) -> Result<Response<Body>, Stop> {
    let mut digest = Sha256::new();
    while let Some(frame) = request.body_mut().frame().await {
        frame?.data_ref().inspect(|data| digest.update(data));
    }
    let missing = || io::Error::other("this is a replay, and the recording lacks this request");
    let found = player.answer(&session.asked(&request), digest.finalize().into());
    let mut events = found.ok_or_else(missing)?;
    let mut response = Response::new(Body::default());
    loop {
        if let Event::Head { status, headers } = events.next().ok_or_else(missing)?? {
            *response.status_mut() = StatusCode::from_u16(status).map_err(io::Error::other)?;
            *response.headers_mut() = mapped(headers)?;
            break;
        }
    }

    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let key = request.headers().get(header::SEC_WEBSOCKET_KEY).ok_or_else(missing)?;
        let accept = websocket::accept(key.as_bytes()).try_into().map_err(io::Error::other)?;
        response.headers_mut().insert(header::SEC_WEBSOCKET_ACCEPT, accept);
        let frames = websocket::replay(socket.ok_or_else(missing)?, events);
        *session.upgraded.lock() = Some(Box::pin(frames));
        return Ok(response);
    }
    let frames = events.filter_map(|event| match event {
        Ok(Event::Received(data)) => Some(Ok(Frame::data(data.into()))),
        Ok(Event::Trailers(fields)) => Some(mapped(fields).map(Frame::trailers)),
        Ok(Event::Broken) => Some(Err(io::ErrorKind::UnexpectedEof.into())),
        Ok(_) => None,
        Err(error) => Some(Err(error)),
    });
    *response.body_mut() = body::streamed(stream::iter(frames));
    Ok(response)
}

pub fn listed(headers: &HeaderMap) -> Headers {
    headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect()
}

fn mapped(headers: Headers) -> io::Result<HeaderMap> {
    let field = |(name, value): (String, Vec<u8>)| {
        Ok((HeaderName::try_from(name)?, HeaderValue::try_from(value)?))
    };
    headers.into_iter().map(field).collect::<hyper::http::Result<_>>().map_err(io::Error::other)
}
