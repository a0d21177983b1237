//! Bodies as streams.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::Stream;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Body as _, Frame, Incoming, SizeHint};
use tokio::runtime::Handle;
use tokio::time::timeout;

const LINGER: Duration = Duration::from_secs(10);

pub type Body = BoxBody<Bytes, io::Error>;

pub fn boxed(body: Incoming) -> Body {
    body.map_err(io::Error::other).boxed()
}

/// A request's body. If it is dropped unread, the rest is read and thrown away for a while: a
/// client whose upload is cut off reports that, and not the answer which says why.
pub fn lingering(body: Incoming) -> Body {
    Lingering(boxed(body)).boxed()
}

struct Lingering(Body);

impl hyper::body::Body for Lingering {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        Pin::new(&mut self.0).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

impl Drop for Lingering {
    fn drop(&mut self) {
        if let (false, Ok(runtime)) = (self.0.is_end_stream(), Handle::try_current()) {
            let mut rest = std::mem::take(&mut self.0);
            let discard = async move { while let Some(Ok(_)) = rest.frame().await {} };
            runtime.spawn(timeout(LINGER, discard));
        }
    }
}

pub fn full(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(|never| match never {}).boxed()
}

pub fn streamed(
    frames: impl Stream<Item = io::Result<Frame<Bytes>>> + Send + Sync + 'static,
) -> Body {
    StreamBody::new(frames).boxed()
}
