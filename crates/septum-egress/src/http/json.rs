//! Shows a request's JSON body to policy.

use std::io;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, BodyStream};
use hyper::Request;
use hyper::body::{Body as _, Frame};
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE};
use tokio::sync::Semaphore;

use super::{Body, body};

const LARGEST: usize = 32 << 20;

/// Each costs far more memory parsed than written.
const MOST_VALUES: usize = 200_000;

/// Bodies larger than this are held two at a time.
const SMALL: usize = 64 << 10;
static LARGE: Semaphore = Semaphore::const_new(2);

/// Sets `body`, or a `concern` if a server might read JSON that policy could not. The content
/// type is the workload's claim, so what starts like JSON counts as JSON.
pub async fn show(
    request: &mut Request<Body>,
    asked: &mut septum_policy::Request,
) -> io::Result<()> {
    if request.body().is_end_stream() {
        return Ok(());
    }
    let headers = request.headers();
    let kind = headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let declared = kind.is_some_and(|kind| kind.to_ascii_lowercase().contains("json"));
    // git compresses its requests, and says what they are.
    let packed = headers.get(CONTENT_ENCODING).is_some_and(|coding| coding != "identity")
        && !kind.is_some_and(|kind| kind.starts_with("application/x-git-"));

    let mut rest = std::mem::take(request.body_mut());
    let (mut bytes, mut trailers, mut turn, mut ended) = (Vec::new(), None, None, false);
    let mut first = None;
    while !packed
        && bytes.len() <= LARGEST
        && first.is_none_or(|first| declared || starts_json(first))
    {
        match rest.frame().await.transpose()?.map(Frame::into_data) {
            Some(Ok(data)) => {
                first = first.or_else(|| data.iter().copied().find(|byte| !is_blank(*byte)));
                bytes.extend_from_slice(&data);
            }
            end => {
                (trailers, ended) = (end.and_then(Result::err), true);
                break;
            }
        }
        if bytes.len() > SMALL && turn.is_none() {
            turn = LARGE.acquire().await.ok();
        }
    }

    if packed
        || (!ended && first.is_none())
        || first.is_some_and(|first| declared || starts_json(first))
    {
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let readable = ended && count_values(text) <= MOST_VALUES;
        asked.details.body = readable.then(|| serde_json::from_slice(text).ok()).flatten();
        asked.concern = asked.details.body.is_none().then(|| {
            "a rule reads JSON bodies, and this one is malformed, compressed or too large".into()
        });
    }
    let read = stream::iter([Frame::data(Bytes::from(bytes))].into_iter().chain(trailers).map(Ok));
    let rest = BodyStream::new(if ended { Body::default() } else { rest });
    *request.body_mut() = body::streamed(read.chain(rest).inspect(move |_| _ = &turn));
    Ok(())
}

fn starts_json(first: u8) -> bool {
    matches!(first, b'{' | b'[')
}

/// Some parsers skip a byte order mark, or guess at UTF-16.
fn is_blank(byte: u8) -> bool {
    byte.is_ascii_whitespace() || matches!(byte, 0xef | 0xbb | 0xbf | 0xfe | 0xff)
}

fn count_values(json: &[u8]) -> usize {
    let (mut quoted, mut escaped) = (false, false);
    let opens_value = |byte: &&u8| {
        quoted ^= **byte == b'"' && !escaped;
        escaped = **byte == b'\\' && !escaped;
        !quoted && matches!(byte, b',' | b'[' | b'{')
    };
    json.iter().filter(opens_value).count()
}
