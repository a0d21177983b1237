//! Swaps a request's stand-ins for real values, and keeps other keys from a secret's hosts.

use std::io;

use hyper::Request;
use hyper::header::{self, HeaderMap, HeaderValue};
use septum_policy::{self as policy, Capability, Denied};

use super::{Body, Session};
use crate::connection::Connection;
use crate::secrets::{self, Credential, Scrubber};

/// Nothing honest sends one host's key to another.
pub fn watch_for_strays(
    session: &Session,
    request: &Request<Body>,
    fetch: &policy::Request,
) -> Result<(), Denied> {
    let Connection { subject, target, .. } = &*session.connection;
    if subject.run.secrets.is_empty() {
        return Ok(());
    }
    for credential in secrets::credentials(request.headers()) {
        let mut found = subject.run.secrets.within(&credential.text);
        if let Some(stray) = found.find(|bound| !bound.knows(target)) {
            let reason = format!("the stand-in for {} was sent to {}", stray.name, target.host);
            let denied = subject.refuse(&secret_use(&stray.name, fetch), &reason);
            (subject.takeover)(reason);
            return Err(denied);
        }
    }
    Ok(())
}

/// The request's credentials, each use of a secret allowed and recorded; `None` if no secret is
/// bound to the target.
pub async fn check(
    session: &Session,
    request: &Request<Body>,
    fetch: &policy::Request,
) -> Result<Option<Vec<Credential>>, Denied> {
    let Connection { subject, target, leases, .. } = &*session.connection;
    let secrets = &subject.run.secrets;
    if !secrets.binds(target) {
        return Ok(None);
    }
    let is_ours = |text: &str| {
        secrets.within(text).any(|bound| bound.stand_in == text && bound.binds(target))
    };
    let credentials = secrets::credentials(request.headers());
    let foreign = credentials.iter().find(|credential| {
        let holds_key = credential.signs_in || secrets.within(&credential.text).next().is_some();
        holds_key && !credential.text.is_empty() && !credential.holds_only(is_ours)
    });
    let foreign = foreign.map(|credential| credential.name.to_string());
    if let Some(place) = foreign.or_else(|| secrets::query_key(request.uri().query()?, is_ours)) {
        let host = &target.host;
        let rule = format!("{host} is bound to a secret, and `{place}` holds a different key");
        return Err(subject.refuse(fetch, rule));
    }

    let mut used = Vec::new();
    for bound in credentials.iter().flat_map(|credential| secrets.within(&credential.text)) {
        if !used.contains(&&bound.name) {
            used.push(&bound.name);
        }
    }
    for name in used {
        if !session.tls {
            return Err(
                subject.refuse(&secret_use(name, fetch), format!("{name} is sent only over HTTPS"))
            );
        }
        subject.authorize(secret_use(name, fetch), leases).await?;
    }
    Ok(Some(credentials))
}

/// Puts the real values in, and returns what takes them out of the response.
pub async fn insert(
    session: &Session,
    checked: Option<Vec<Credential>>,
    headers: &mut HeaderMap,
) -> io::Result<Option<Scrubber>> {
    let Some(credentials) = checked else { return Ok(None) };
    let secrets = &session.connection.subject.run.secrets;
    let mut swapped = Vec::new();
    for mut credential in credentials {
        let (text, sent) = (credential.text.clone(), credential.value());
        let found: Vec<_> = secrets.within(&text).collect();
        for bound in &found {
            let real = bound.value().await.map_err(io::Error::other)?;
            credential.text = credential.text.replace(&bound.stand_in, &real);
        }
        if !found.is_empty() {
            let real = credential.value();
            let mut value = HeaderValue::try_from(&real).map_err(io::Error::other)?;
            value.set_sensitive(true);
            headers.insert(credential.name, value);
            if let (Some((_, real)), Some((_, sent))) = (real.split_once(' '), sent.split_once(' '))
            {
                swapped.push((real.to_owned(), sent.to_owned()));
            }
        }
    }
    // A session cookie is a key too, and one cannot tell whose.
    headers.remove(header::COOKIE);
    // The response has to be readable.
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);

    let mut scrubber = secrets.scrubber();
    // An echo of `Basic` credentials comes back just as the client sent it.
    swapped.iter().for_each(|(real, sent)| scrubber.swap(real, sent));
    Ok(Some(scrubber))
}

fn secret_use(name: &str, fetch: &policy::Request) -> policy::Request {
    let mut request = policy::Request::new(Capability::SecretUse, name, "inject");
    request.details = fetch.details.clone();
    request
}
