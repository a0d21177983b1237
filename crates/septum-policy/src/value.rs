//! Small values that a policy file and the flags share.

use std::{borrow::Borrow, fmt, marker::PhantomData, ops::Deref, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize, de};

use crate::text;

/// A value that does not parse, and why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{value}` is not a valid {kind}: {reason}")]
pub struct Invalid {
    kind: &'static str,
    value: String,
    reason: String,
}

/// A number of bytes above zero: `512MiB`, `2GB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

/// A length of time above zero: `90s`, `1h30m`, or a number of seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

/// A share of the processors, 0.01 or more.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Cpus(pub f64);

/// The name of an environment variable.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct EnvName(String);

impl Invalid {
    pub fn new(kind: &'static str, value: &str, reason: impl fmt::Display) -> Self {
        let value = text::escape(&text::shorten(value, 200)).into_owned();
        Self { kind, value, reason: text::escape(&reason.to_string()).into_owned() }
    }
}

impl FromStr for Size {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = |reason| Err(Invalid::new("size", text, reason));
        // Whoever writes `memory = 512` does not mean bytes.
        if text.parse::<f64>().is_ok_and(|bare| bare < 65_536.0) {
            return invalid("give a unit, as in 512MiB or 2GiB");
        }
        match text.trim().parse() {
            Ok(bytesize::ByteSize(bytes @ 1..0x4000_0000_0000_0000)) => Ok(Self(bytes)),
            _ => invalid("write a number above zero and a unit, as in 512MiB or 2GiB"),
        }
    }
}

impl fmt::Display for Size {
    /// Exact, in the largest unit that divides it.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let units = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1_000_000_000, "GB"), (1_000_000, "MB")];
        match units.into_iter().find(|(unit, _)| self.0.is_multiple_of(*unit)) {
            Some((unit, name)) => write!(f, "{}{name}", self.0 / unit),
            None => write!(f, "{}B", self.0),
        }
    }
}

impl FromStr for Span {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
        let invalid = |reason| Err(Invalid::new("duration", text, reason));
        if text.trim_end().ends_with('M') {
            return invalid("write minutes as `m`");
        }
        let parsed = match text.parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => humantime::parse_duration(text).ok(),
        };
        match parsed {
            Some(span) if !span.is_zero() && span <= CENTURY => Ok(Self(span)),
            _ => invalid("write a time above zero, as in 90s, 10m or 1h30m"),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl FromStr for Cpus {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.parse() {
            Ok(cpus @ 0.01..=65_536.0) => Ok(Self(cpus)),
            _ => Err(Invalid::new("number of CPUs", text, "write a number such as 2 or 0.5")),
        }
    }
}

impl fmt::Display for Cpus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl TryFrom<String> for EnvName {
    type Error = Invalid;

    fn try_from(name: String) -> Result<Self, Invalid> {
        let plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        if name.is_empty() || !name.chars().all(plain) {
            return Err(Invalid::new("variable name", &name, "use letters, digits and `_`"));
        }
        Ok(Self(name))
    }
}

impl FromStr for EnvName {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        name.to_owned().try_into()
    }
}

impl Deref for EnvName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for EnvName {
    fn borrow(&self) -> &str {
        self
    }
}

impl AsRef<std::ffi::OsStr> for EnvName {
    fn as_ref(&self) -> &std::ffi::OsStr {
        self.0.as_ref()
    }
}

impl fmt::Display for EnvName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self)
    }
}

stored_as_text!(Size);
stored_as_text!(Span);
stored_as_text!(Cpus);

/// Reads a string, or a number written without quotes, through `FromStr`.
pub(crate) struct FromText<T>(pub PhantomData<T>);

impl<T: FromStr<Err = Invalid>> de::Visitor<'_> for FromText<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}
