//! Host names, parsed once and strictly.

use std::{fmt, net::IpAddr, net::Ipv6Addr, str::FromStr};

use crate::Invalid;

/// A DNS name in lower case without its final dot, or an IP address in its usual form.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostName(String);

impl HostName {
    /// The name or address; an IPv6 address is in brackets.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The address, if this is one.
    pub fn ip(&self) -> Option<IpAddr> {
        self.0.trim_matches(['[', ']']).parse().ok()
    }

    /// Whether this stands for the host's own loopback.
    pub fn is_local(&self) -> bool {
        is_local(&self.0)
    }
}

impl FromStr for HostName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = |reason| Err(Invalid::new("host name", text, reason));
        let bracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        if let Some(Ok(address)) = bracketed.map(Ipv6Addr::from_str) {
            return Ok(IpAddr::V6(address).into());
        }
        if let Ok(address) = text.parse::<IpAddr>() {
            return Ok(address.into());
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        if !name.is_ascii() {
            return invalid("write an international name in its xn-- form");
        }
        if !name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b)) {
            return invalid("only letters, digits, `-`, `_` and dots may appear");
        }
        if name.len() > 253 || name.split('.').any(|label| label.is_empty() || label.len() > 63) {
            return invalid("each part has 1 to 63 characters, and the whole at most 253");
        }
        // Resolvers read 127.1, 0x7f000001 and 0177.0.0.1 as addresses.
        let last = name.rsplit('.').next().unwrap_or_default();
        let hexadecimal = |digits: &str| digits.bytes().all(|b| b.is_ascii_hexdigit());
        if last.bytes().all(|b| b.is_ascii_digit())
            || last.strip_prefix("0x").is_some_and(hexadecimal)
        {
            return invalid("an IPv4 address has four decimal parts");
        }
        Ok(Self(name))
    }
}

impl From<IpAddr> for HostName {
    fn from(address: IpAddr) -> Self {
        match address.to_canonical() {
            IpAddr::V4(address) => Self(address.to_string()),
            IpAddr::V6(address) => Self(format!("[{address}]")),
        }
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

stored_as_text!(HostName);

pub(crate) fn is_local(host: &str) -> bool {
    let last = host.rsplit('.').next().unwrap_or_default();
    let numeric = last.bytes().all(|b| b.is_ascii_digit());
    last == "localhost"
        || (numeric && host.starts_with("127."))
        || ["[::1]", "[::]", "0.0.0.0"].contains(&host)
}
