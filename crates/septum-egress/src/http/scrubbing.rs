//! Takes real values out of responses.

use std::io::{self, Write};
use std::time::Duration;

use bytes::{Buf, Bytes};
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use futures_util::stream;
use http_body_util::BodyExt;
use hyper::Response;
use hyper::body::{Body as _, Frame};
use hyper::header::{self, HeaderMap, HeaderValue};
use tokio::time::timeout;

use super::body::{Body, streamed};
use crate::secrets::Scrubber;

/// A server that is silent for this long may be waiting for the client.
const PAUSE: Duration = Duration::from_millis(200);

/// Takes real values out of the head, the body and the trailers. A response that cannot be read
/// is an error.
pub fn scrub(response: Response<Body>, scrubber: Scrubber) -> io::Result<Response<Body>> {
    let (mut head, mut body) = response.into_parts();
    // The reason phrase and the spelling of names are the server's text as well.
    head.extensions.clear();
    head.headers = scrub_fields(&head.headers, &scrubber);
    if head.headers.contains_key(header::SEC_WEBSOCKET_EXTENSIONS) {
        return Err(io::Error::other("it chose a WebSocket extension that was not offered"));
    }
    if !body.is_end_stream() {
        let inflater = Inflater::for_response(&mut head.headers)?;
        if inflater.is_some() || !scrubber.keeps_length() {
            head.headers.remove(header::CONTENT_LENGTH);
        }
        let state =
            Scrubbed { body: Some(body), inflater, scrubber, packed: Bytes::new(), trailers: None };
        body = streamed(stream::try_unfold(state, async |mut state| {
            Ok(state.next().await?.map(|frame| (frame, state)))
        }));
    }
    Ok(Response::from_parts(head, body))
}

fn scrub_fields(fields: &HeaderMap, scrubber: &Scrubber) -> HeaderMap {
    let clean = fields.iter().filter(|(name, _)| scrubber.whole(name.as_ref()) == name.as_str());
    clean
        .filter_map(|(name, value)| {
            Some((
                name.clone(),
                HeaderValue::from_maybe_shared(scrubber.whole(value.as_bytes())).ok()?,
            ))
        })
        .collect()
}

struct Scrubbed {
    /// `None` once all of its data has come.
    body: Option<Body>,
    inflater: Option<Inflater>,
    scrubber: Scrubber,
    /// Come, and not yet looked at.
    packed: Bytes,
    trailers: Option<HeaderMap>,
}

impl Scrubbed {
    async fn next(&mut self) -> io::Result<Option<Frame<Bytes>>> {
        while let Some(body) = &mut self.body {
            if self.packed.is_empty() {
                let frame = match timeout(PAUSE, body.frame()).await {
                    Ok(frame) => frame,
                    Err(_) => match self.scrubber.pause() {
                        clean if clean.is_empty() => body.frame().await,
                        clean => return Ok(Some(Frame::data(clean))),
                    },
                };
                match frame.transpose()?.map(Frame::into_data) {
                    Some(Ok(data)) => self.packed = data,
                    end => {
                        self.trailers = end.and_then(|frame| frame.err()?.into_trailers().ok());
                        self.body = None;
                    }
                }
            }
            let last = self.body.is_none();
            let plain = match &mut self.inflater {
                Some(inflater) => inflater.some_of(&mut self.packed, last)?,
                None => std::mem::take(&mut self.packed),
            };
            let clean = self.scrubber.push(plain, last);
            if !clean.is_empty() {
                return Ok(Some(Frame::data(clean)));
            }
        }
        Ok(self
            .trailers
            .take()
            .map(|fields| Frame::trailers(scrub_fields(&fields, &self.scrubber))))
    }
}

/// For a server that compresses although it was asked not to.
enum Inflater {
    Gzip(MultiGzDecoder<Vec<u8>>),
    Deflate(ZlibDecoder<Vec<u8>>),
}

impl Inflater {
    fn for_response(headers: &mut HeaderMap) -> io::Result<Option<Self>> {
        let codings = headers.get_all(header::CONTENT_ENCODING).iter();
        let codings: Vec<_> =
            codings.map(|coding| coding.as_bytes().to_ascii_lowercase()).collect();
        headers.remove(header::CONTENT_ENCODING);
        match &codings.join(&b',')[..] {
            b"" | b"identity" => Ok(None),
            b"gzip" | b"x-gzip" => Ok(Some(Self::Gzip(MultiGzDecoder::new(Vec::new())))),
            b"deflate" => Ok(Some(Self::Deflate(ZlibDecoder::new(Vec::new())))),
            other => Err(io::Error::other(format!(
                "its response is encoded as {}, in which a secret cannot be found",
                other.escape_ascii()
            ))),
        }
    }

    /// One write fills the decoder's own buffer at most, so a small input cannot burst memory.
    fn some_of(&mut self, packed: &mut Bytes, last: bool) -> io::Result<Bytes> {
        let decoder: &mut dyn Write = match self {
            Self::Gzip(decoder) => decoder,
            Self::Deflate(decoder) => decoder,
        };
        if !packed.is_empty() {
            match decoder.write(packed)? {
                0 => return Err(io::Error::other("bytes follow the compressed body")),
                taken => packed.advance(taken),
            }
            decoder.flush()?;
        }
        let plain = match self {
            Self::Gzip(decoder) if last => decoder.try_finish().map(|()| decoder.get_mut())?,
            Self::Gzip(decoder) => decoder.get_mut(),
            Self::Deflate(decoder) => decoder.get_mut(),
        };
        Ok(std::mem::take(plain).into())
    }
}
