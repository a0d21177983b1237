//! What a request's head must be like, and which headers end at the proxy.

use std::io;

use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::uri::Authority;
use hyper::{Method, Request, Response, StatusCode, Version};
use percent_encoding::percent_decode_str;

use super::Body;
use crate::subject::Target;

/// Why a server might read this request otherwise than policy does.
pub fn flaw(request: &Request<Body>, target: &Target) -> Option<String> {
    let (uri, headers) = (request.uri(), request.headers());
    let hosts = headers.get_all(header::HOST).iter().map(HeaderValue::as_bytes);
    let mut names = uri.authority().map(|name| name.as_str().as_bytes()).into_iter().chain(hosts);
    if let Some(other) = names.find(|name| !names_target(name, target)) {
        return Some(format!("the request names another host, {}", other.escape_ascii()));
    }
    let flaw = if request.method() == Method::CONNECT || !uri.path().starts_with('/') {
        "the request has no path; no proxy setting is needed in the box"
    } else if has_dot_segment(uri.path()) {
        "the path has a `.` or `..` segment"
    } else if !is_plainly_framed(headers) {
        "the request has a transfer coding other than chunked"
    } else {
        return None;
    };
    Some(flaw.into())
}

/// Whether a connection's first request has both `Content-Length` and `Transfer-Encoding`. hyper
/// drops the first without a word, which makes later requests of this kind harmless too.
pub fn has_two_lengths(opening: &[u8]) -> bool {
    let lines = opening.trim_ascii_start().split(|&byte| byte == b'\n');
    let head = lines.take_while(|line| !line.trim_ascii().is_empty());
    [&b"content-length:"[..], b"transfer-encoding:"].iter().all(|name| {
        let starts =
            |line: &[u8]| line.get(..name.len()).is_some_and(|s| s.eq_ignore_ascii_case(name));
        head.clone().any(starts)
    })
}

/// Methods that many frameworks would use in place of the request's own.
pub fn method_overrides(request: &Request<Body>) -> Vec<String> {
    let names = ["x-http-method-override", "x-http-method", "x-method-override"];
    let headers = names.into_iter().flat_map(|name| request.headers().get_all(name));
    let pairs = request.uri().query().unwrap_or_default().split('&');
    let in_query = pairs.filter_map(|pair| {
        Some(percent_decode_str(pair).decode_utf8_lossy().strip_prefix("_method=")?.to_owned())
    });
    headers.map(|value| value.as_bytes().escape_ascii().to_string()).chain(in_query).collect()
}

/// The one upgrade that is passed on. After any other, policy could not see the requests.
pub fn wants_websocket(request: &Request<Body>) -> bool {
    request.version() == Version::HTTP_11 && has(request.headers(), header::UPGRADE, "websocket")
}

pub fn path_and_query(request: &Request<Body>) -> &str {
    request.uri().path_and_query().map_or("/", |both| both.as_str())
}

/// Readies a request for the server, apart from its URI and `Host`.
pub fn pass_on(request: &mut Request<Body>) {
    let (websocket, version) = (wants_websocket(request), request.version());
    let headers = request.headers_mut();
    let closes = has(headers, header::CONNECTION, "close")
        || (version == Version::HTTP_10 && !has(headers, header::CONNECTION, "keep-alive"));
    let trailers = has(headers, header::TE, "trailers");
    strip_hop(headers);
    headers.remove(header::EXPECT);
    if websocket {
        upgrade(headers);
    } else if closes {
        headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    if trailers {
        headers.insert(header::TE, HeaderValue::from_static("trailers"));
    }
    // HTTP/2 may split cookies over several fields, and HTTP/1 may not.
    let cookies: Vec<_> =
        headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if let (2.., Ok(joined)) = (cookies.len(), HeaderValue::from_bytes(&cookies.join(&b"; "[..]))) {
        headers.insert(header::COOKIE, joined);
    }
    *request.version_mut() = Version::HTTP_11;
}

/// Readies a response for the client.
pub fn pass_back(response: &mut Response<Body>) -> io::Result<()> {
    let switching = response.status() == StatusCode::SWITCHING_PROTOCOLS;
    let headers = response.headers_mut();
    if !is_plainly_framed(headers) {
        return Err(io::Error::other("it used a transfer coding other than chunked"));
    }
    if switching && !has(headers, header::UPGRADE, "websocket") {
        return Err(io::Error::other("it changed to a protocol other than WebSocket"));
    }
    if headers.remove(header::TRANSFER_ENCODING).is_some() {
        headers.remove(header::CONTENT_LENGTH);
    }
    strip_hop(headers);
    // It would send the client to HTTP/3, which cannot leave the box.
    headers.remove(header::ALT_SVC);
    if switching {
        upgrade(headers);
    }
    *response.version_mut() = Version::HTTP_11;
    Ok(())
}

fn names_target(name: &[u8], target: &Target) -> bool {
    Authority::try_from(name).is_ok_and(|name| {
        let port = name.as_str().strip_prefix(name.host());
        name.host().parse().is_ok_and(|host| target.is_called(&host))
            && (port == Some("")
                || (name.port_u16() == Some(target.port) && !name.as_str().contains('@')))
    })
}

/// However it is spelled: encoded, after a backslash, or with a `;parameter`.
fn has_dot_segment(path: &str) -> bool {
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    decoded.split(['/', '\\']).any(|segment| matches!(segment.split(';').next(), Some("." | "..")))
}

fn is_plainly_framed(headers: &HeaderMap) -> bool {
    let mut codings = headers.get_all(header::TRANSFER_ENCODING).iter();
    codings.next().is_none_or(|coding| coding.as_bytes().eq_ignore_ascii_case(b"chunked"))
        && codings.next().is_none()
}

fn strip_hop(headers: &mut HeaderMap) {
    let named = tokens(headers, header::CONNECTION).filter_map(|name| name.parse().ok());
    let named: Vec<HeaderName> = named.collect();
    // The sender does not get to change how a message is framed, or where it goes.
    let kept =
        [header::CONTENT_LENGTH, header::TRANSFER_ENCODING, header::HOST, header::CONTENT_ENCODING];
    for name in named.iter().filter(|name| !kept.contains(name)) {
        headers.remove(name);
    }
    static HOP: [HeaderName; 6] = [
        header::CONNECTION,
        HeaderName::from_static("keep-alive"),
        HeaderName::from_static("proxy-connection"),
        header::PROXY_AUTHORIZATION,
        header::TE,
        header::UPGRADE,
    ];
    for name in &HOP {
        headers.remove(name);
    }
}

fn upgrade(headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
}

fn has(headers: &HeaderMap, name: HeaderName, token: &str) -> bool {
    tokens(headers, name).any(|found| found.eq_ignore_ascii_case(token))
}

fn tokens(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let values = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).map(str::trim)
}
