//! Who may ask, and what a browser may do with the answer.
//!
//! The token is the first segment of every path. A cookie would not do: browsers send it to every
//! port of the host, and so to a server that a box has published.

use std::io;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use rustix::rand::{GetRandomFlags, getrandom};
use subtle::ConstantTimeEq;

/// With Trusted Types required and no policy allowed, no string can become markup or script.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";
const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", CONTENT_POLICY),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    // Under `no-referrer`, browsers may send the page's own requests with `Origin: null`.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

pub struct Guard {
    port: u16,
    token: String,
}

impl Guard {
    pub fn new(port: u16) -> io::Result<Self> {
        let mut random = [0u8; 16];
        getrandom(&mut random, GetRandomFlags::empty())?;
        Ok(Self { port, token: hex::encode(random) })
    }

    pub fn prefix(&self) -> String {
        format!("/{}/", self.token)
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}{}", self.port, self.prefix())
    }

    fn objection(&self, request: &Request) -> Option<&'static str> {
        let value = |name| request.headers().get(name).map(|it| it.to_str().unwrap_or_default());
        // Any port, since a tunnel may change it. The name is what a rebinding site cannot fake.
        let host = value(header::HOST).unwrap_or_default();
        let (name, port) = host.split_once(':').unwrap_or((host, "80"));
        if !["127.0.0.1", "localhost"].contains(&name) || port.parse::<u16>().is_err() {
            return Some("The dashboard answers only as 127.0.0.1 or localhost.");
        }
        let from_the_page = match value(header::ORIGIN) {
            Some(origin) => origin.strip_prefix("http://") == Some(host),
            None => request.method() == Method::GET,
        };
        if !from_the_page {
            return Some("The dashboard answers only its own page.");
        }
        let given = request.uri().path().split('/').nth(1).unwrap_or_default();
        let matches = bool::from(given.as_bytes().ct_eq(self.token.as_bytes()));
        (!matches).then_some(
            "Open the whole address that `septum ui` printed. It changes with each start.",
        )
    }
}

pub async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.objection(&request) {
        Some(objection) => (StatusCode::FORBIDDEN, objection).into_response(),
        // The page's links are relative, so they need the final slash.
        None if !request.uri().path().starts_with(&guard.prefix()) => {
            Redirect::temporary(&guard.prefix()).into_response()
        }
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
