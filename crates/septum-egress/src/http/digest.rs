//! Hashes the body of a request that a person is asked about, so that the answer is bound to it.

use std::io;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, BodyStream};
use hyper::body::Frame;
use septum_policy::Payload;
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::{Body, body};

const LARGEST: usize = 1 << 20;

/// A client that streams both ways ends its body only after the server has answered.
const PATIENCE: Duration = Duration::from_secs(5);

/// No more questions than this can be open.
static TURNS: Semaphore = Semaphore::const_new(32);

/// Leaves `body` to be read from its start.
pub async fn of(body: &mut Body) -> io::Result<Payload> {
    let Ok(_turn) = TURNS.try_acquire() else { return Ok(Payload::Unread) };
    let (mut rest, deadline) = (std::mem::take(body), Instant::now() + PATIENCE);
    let (mut bytes, mut trailers, mut payload) = (Vec::new(), None, Payload::Unread);
    while bytes.len() <= LARGEST
        && let Ok(frame) = timeout_at(deadline, rest.frame()).await
    {
        match frame.transpose()?.map(Frame::into_data) {
            Some(Ok(data)) => bytes.extend_from_slice(&data),
            end => {
                (trailers, rest) = (end.and_then(Result::err), Body::default());
                payload = Payload::Sha256(format!("{:x}", Sha256::digest(&bytes)));
                break;
            }
        }
    }
    let read = [Frame::data(bytes.into())].into_iter().chain(trailers).map(Ok);
    *body = body::streamed(stream::iter(read).chain(BodyStream::new(rest)));
    Ok(payload)
}
