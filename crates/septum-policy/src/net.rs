//! Network rules: `[METHOD,… ]HOST[:PORT][/PATH]`.

use std::{borrow::Cow, fmt, str::FromStr};

use percent_encoding::percent_decode_str;

use crate::{HostName, Invalid, Request, host::is_local, paths::wildcard};

/// One entry of `[network]`'s `allow`, `ask` or `deny`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NetRule {
    methods: Vec<String>,
    hosts: Hosts,
    ports: Ports,
    path: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Hosts {
    Any,
    Beneath(HostName),
    Exactly(HostName),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ports {
    Web,
    Any,
    Only(u16),
}

impl NetRule {
    /// The host, unless the rule has a wildcard.
    pub fn exact_host(&self) -> Option<&HostName> {
        match &self.hosts {
            Hosts::Exactly(host) => Some(host),
            _ => None,
        }
    }

    /// The port, if the rule names exactly one.
    pub fn port(&self) -> Option<u16> {
        match self.ports {
            Ports::Only(port) => Some(port),
            _ => None,
        }
    }

    /// Whether the host is a bare `*`.
    pub fn is_any_host(&self) -> bool {
        self.hosts == Hosts::Any
    }

    /// Whether the rule names methods or a path, so that only HTTP can meet it.
    pub fn is_http(&self) -> bool {
        !self.methods.is_empty() || self.path.is_some()
    }

    /// As [`Self::covers_host`], for granting: no wildcard opens the host's own loopback.
    pub fn matches_host(&self, host: &HostName) -> bool {
        self.opens(host.as_str())
    }

    pub(crate) fn opens(&self, host: &str) -> bool {
        self.covers_host(host) && (self.exact_host().is_some() || !is_local(host))
    }

    /// `host` is a [`HostName`]'s text. `*.example.org` covers names at any depth beneath
    /// `example.org`, and not that name itself.
    pub fn covers_host(&self, host: &str) -> bool {
        match &self.hosts {
            Hosts::Any => true,
            Hosts::Exactly(name) => name.as_str() == host,
            Hosts::Beneath(name) => {
                host.strip_suffix(name.as_str()).is_some_and(|rest| rest.ends_with('.'))
            }
        }
    }

    pub fn covers_port(&self, port: u16) -> bool {
        match self.ports {
            Ports::Web => port == 80 || port == 443,
            Ports::Any => true,
            Ports::Only(only) => port == only,
        }
    }

    /// Whether every port of `other` is one of this rule's.
    pub(crate) fn covers_ports_of(&self, other: &Self) -> bool {
        match other.ports {
            Ports::Only(port) => self.covers_port(port),
            ports => self.ports == ports || self.ports == Ports::Any,
        }
    }

    pub(crate) fn covers_endpoint(&self, host: &str, port: u16) -> bool {
        self.covers_port(port) && self.covers_host(host)
    }

    /// Whether, as a deny rule, it leaves nothing to say to `host` on its ports.
    pub(crate) fn shuts(&self, host: &str) -> bool {
        !self.is_http() && self.covers_host(host)
    }

    /// Whether, as a deny rule, it leaves nothing of `other`.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        let hosts = match &other.hosts {
            Hosts::Exactly(host) => self.covers_host(host.as_str()),
            Hosts::Beneath(parent) => self.covers_host(&format!("*.{parent}")),
            Hosts::Any => self.is_any_host(),
        };
        let methods = self.methods.is_empty()
            || !other.methods.is_empty() && other.methods.iter().all(|m| self.methods.contains(m));
        let path = self.pattern().is_none_or(|pattern| {
            let path = other.pattern().unwrap_or("/**");
            covers_path(pattern, path) && (pattern.ends_with("/**") || !path.contains("**"))
        });
        hosts && self.covers_ports_of(other) && methods && path
    }

    /// A final `/` is short for `/**`, so a path that does end in one is written with `/$`.
    fn pattern(&self) -> Option<&str> {
        let path = self.path.as_deref()?;
        Some(path.strip_suffix('$').filter(|path| path.ends_with('/')).unwrap_or(path))
    }

    /// For granting: the request matches as it was sent, and no server could read its path as
    /// leading elsewhere.
    pub(crate) fn grants(&self, request: &Request) -> bool {
        let details = &request.details;
        if !details.host.as_deref().is_some_and(|host| self.opens(host)) {
            return false;
        }
        let Some(port) = details.port else { return request.is_resolve() };
        let Some((method, path)) = http(request) else {
            return self.covers_port(port) && !self.is_http();
        };
        let climbs = || path.contains(['.', '%']) && segments(&decoded(path)).any(|s| s == "..");
        self.covers_port(port)
            && (self.methods.is_empty() || self.methods.iter().any(|known| known == method))
            && self.pattern().is_none_or(|pattern| covers_path(pattern, path) && !climbs())
    }

    /// For restricting: some server could read the request as matching. Case, percent-encoding,
    /// doubled or final slashes, dot segments and `;parameters` change nothing.
    pub(crate) fn restricts(&self, request: &Request) -> bool {
        let (Some(host), Some(port)) = (&request.details.host, request.details.port) else {
            return false;
        };
        self.covers_endpoint(host, port)
            && http(request).map_or(!self.is_http(), |(method, path)| {
                (self.methods.is_empty()
                    || self.methods.iter().any(|m| m.eq_ignore_ascii_case(method)))
                    && self.pattern().is_none_or(|pattern| {
                        covers_path(pattern, path) || covers_path(&loosely(pattern), &loosely(path))
                    })
            })
    }
}

fn http(request: &Request) -> Option<(&str, &str)> {
    request.details.method.as_deref().zip(request.details.path.as_deref())
}

/// `*` stays within a segment, `**` crosses them, and `/a/**` covers `/a` too.
fn covers_path(pattern: &str, path: &str) -> bool {
    wildcard(pattern, path) || pattern.strip_suffix("/**").is_some_and(|stem| wildcard(stem, path))
}

fn decoded(path: &str) -> Cow<'_, str> {
    percent_decode_str(path).decode_utf8_lossy()
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split(['/', '\\']).map(|segment| segment.split(';').next().unwrap_or_default())
}

fn loosely(path: &str) -> String {
    let mut kept = String::with_capacity(path.len());
    for segment in segments(&decoded(path)) {
        match segment {
            "" | "." => {}
            ".." => kept.truncate(kept.rfind('/').unwrap_or(0)),
            _ => kept.extend(["/", segment]),
        }
    }
    kept.make_ascii_lowercase();
    kept
}

impl FromStr for NetRule {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        parse(text.trim()).map_err(|reason| Invalid::new("network rule", text, reason))
    }
}

fn parse(text: &str) -> Result<NetRule, String> {
    let (methods, target) = text.rsplit_once(char::is_whitespace).unwrap_or(("", text));
    let authority = target.split('/').next().unwrap_or_default();
    if methods.contains('.') || authority.contains(',') && authority.contains('.') {
        return Err("write one host in each entry".into());
    }
    let methods = methods.split([',', ' ', '\t']).filter(|method| !method.is_empty());
    let methods: Vec<_> = methods.map(str::to_ascii_uppercase).collect();
    if let Some(odd) = methods.iter().find(|method| !METHODS.contains(&method.as_str())) {
        return Err(format!("`{odd}` is no HTTP method; a rule is [METHOD,… ]HOST[:PORT][/PATH]"));
    }
    if let Some((_, rest)) = target.split_once("://") {
        return Err(format!("leave out the scheme and write `{rest}`"));
    }
    let (authority, path) = target.split_at(target.find('/').unwrap_or(target.len()));
    if !path.bytes().all(|b| b.is_ascii_graphic() && b != b'?' && b != b'#') {
        return Err("a path is written percent-encoded, without a query".into());
    }
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => (host, Some(port)),
        Some(_) if !authority.ends_with(']') => {
            return Err("put an IPv6 address in brackets".into());
        }
        _ => (authority, None),
    };
    let ports = match port {
        None => Ports::Web,
        Some("*") => Ports::Any,
        Some(port) => match port.parse() {
            Ok(port @ 1..) => Ports::Only(port),
            _ => return Err("a port is a number from 1 to 65535, or `*`".into()),
        },
    };
    let name = |name: &str| match name.parse::<HostName>() {
        Err(_) if name.contains('*') => Err("a wildcard is `*` or `*.example.org`".to_owned()),
        parsed => parsed.map_err(|invalid| invalid.to_string()),
    };
    let hosts = match host.strip_prefix("*.") {
        _ if host == "*" => Hosts::Any,
        Some(parent) => Hosts::Beneath(name(parent)?),
        None if host.starts_with('.') => {
            return Err(format!("write `*{host}` for the names beneath it"));
        }
        None => Hosts::Exactly(name(host)?),
    };
    let prefix_length = path.get(1..).is_some_and(|rest| rest.parse::<u8>().is_ok());
    match &hosts {
        Hosts::Beneath(host) if host.ip().is_some() => Err("an address has no subdomains".into()),
        Hosts::Exactly(host) if host.ip().is_some() && port.is_none() && prefix_length => {
            Err("address ranges are not supported; name each address".into())
        }
        _ => {
            let path = match path {
                "" | "/" => None,
                directory if directory.ends_with('/') => Some(format!("{directory}**")),
                path => Some(path.to_owned()),
            };
            Ok(NetRule { methods, hosts, ports, path })
        }
    }
}

/// A closed list, so that a misspelt method cannot leave a deny rule without effect.
const METHODS: [&str; 19] = [
    "GET",
    "HEAD",
    "POST",
    "PUT",
    "PATCH",
    "DELETE",
    "OPTIONS",
    "TRACE",
    "CONNECT",
    "QUERY",
    "PROPFIND",
    "PROPPATCH",
    "MKCOL",
    "COPY",
    "MOVE",
    "LOCK",
    "UNLOCK",
    "REPORT",
    "PURGE",
];

impl fmt::Display for NetRule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.methods.is_empty() {
            write!(f, "{} ", self.methods.join(","))?;
        }
        match &self.hosts {
            Hosts::Any => f.write_str("*")?,
            Hosts::Beneath(name) => write!(f, "*.{name}")?,
            Hosts::Exactly(host) => host.fmt(f)?,
        }
        match self.ports {
            Ports::Web => {}
            Ports::Any => f.write_str(":*")?,
            Ports::Only(port) => write!(f, ":{port}")?,
        }
        f.write_str(self.path.as_deref().unwrap_or_default())
    }
}

stored_as_text!(NetRule);
