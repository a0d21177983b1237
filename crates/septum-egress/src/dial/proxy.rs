//! The company proxy that the host's `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` describe.

use std::io;

use bytes::Bytes;
use http_body_util::Empty;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Request, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use septum_policy::HostName;
use tokio::net::TcpStream;

use super::Traffic;
use crate::egress::HostEnv;
use crate::subject::Target;

/// `None` if a variable cannot be understood: going around a proxy is not ours to decide.
pub struct Proxies(Option<Matcher>);

pub struct Proxy {
    pub at: Target,
    pub credentials: Option<HeaderValue>,
}

impl Proxies {
    pub fn new(host_env: &HostEnv) -> Self {
        let setting = |name: &str| {
            let values =
                [name, &name.to_lowercase()].map(|name| host_env(name)?.into_string().ok());
            values.into_iter().flatten().find(|value| !value.is_empty()).unwrap_or_default()
        };
        let matcher = Matcher::builder().https(setting("HTTPS_PROXY")).http(setting("HTTP_PROXY"));
        Self(matcher.no(setting("NO_PROXY")).build_strict().ok())
    }

    pub fn may_serve(&self, host: &HostName) -> bool {
        [Traffic::Tls, Traffic::Http]
            .iter()
            .any(|&kind| !matches!(self.choose(host, kind), Ok(None)))
    }

    pub fn choose(&self, host: &HostName, traffic: Traffic) -> io::Result<Option<Proxy>> {
        let scheme = match traffic {
            Traffic::Tls => "https",
            Traffic::Http => "http",
            Traffic::Other => return Ok(None),
        };
        let unusable = || {
            io::Error::other("the host's HTTPS_PROXY and HTTP_PROXY must each be an http:// URL")
        };
        let url = Uri::try_from(format!("{scheme}://{host}/")).map_err(io::Error::other)?;
        let Some(chosen) = self.0.as_ref().ok_or_else(unusable)?.intercept(&url) else {
            return Ok(None);
        };
        let url = chosen.uri();
        let host = url.host().filter(|_| url.scheme_str() == Some("http"));
        let host = host.and_then(|host| host.parse().ok()).ok_or_else(unusable)?;
        let at = Target { host, port: url.port_u16().unwrap_or(80) };
        Ok(Some(Proxy { at, credentials: chosen.basic_auth().cloned() }))
    }
}

impl Proxy {
    /// Turns a connection to the proxy into one to `target`.
    pub async fn tunnel(&self, stream: TcpStream, target: &Target) -> io::Result<TcpStream> {
        let mut request = Request::connect(target.to_string()).header(HOST, target.to_string());
        if let Some(credentials) = &self.credentials {
            request = request.header(PROXY_AUTHORIZATION, credentials);
        }
        let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
        let (mut sender, driver) = hyper::client::conn::http1::handshake(TokioIo::new(stream))
            .await
            .map_err(io::Error::other)?;
        tokio::spawn(driver.with_upgrades());
        let response = sender.send_request(request).await.map_err(io::Error::other)?;
        if !response.status().is_success() {
            let (at, status) = (&self.at, response.status());
            return Err(io::Error::other(format!("the host's proxy {at} answered {status}")));
        }
        // A TLS server waits for the client, so nothing has been read beyond the reply.
        let tunnel = hyper::upgrade::on(response).await.map_err(io::Error::other)?;
        let parts =
            tunnel.downcast::<TokioIo<TcpStream>>().map_err(|_| io::ErrorKind::InvalidData)?;
        Ok(parts.io.into_inner())
    }
}
