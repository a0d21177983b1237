//! Whatever a workload wants from outside its box.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{HostName, Invalid, text};

/// One thing that a workload asks for. It carries no identity: the supervisor supplies that.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Request {
    pub capability: Capability,
    /// A path (relative to the project where it lies inside), a program, `host:port`,
    /// `host:port/path`, a secret's name or a tool's name.
    pub resource: String,
    /// What is done to the resource: `create`, `modify`, `delete`, `exec`, `resolve`, `connect`,
    /// an HTTP method, `call`.
    pub operation: String,
    /// Why this needs a person's consent even where a lease covers it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concern: Option<String>,
    #[serde(flatten)]
    pub details: Details,
}

/// The kinds of request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Capability {
    #[serde(rename = "filesystem.read")]
    FilesystemRead,
    #[serde(rename = "filesystem.write")]
    FilesystemWrite,
    #[serde(rename = "filesystem.delete")]
    FilesystemDelete,
    #[serde(rename = "process.exec")]
    ProcessExec,
    #[serde(rename = "network.connect")]
    NetworkConnect,
    #[serde(rename = "network.fetch")]
    NetworkFetch,
    #[serde(rename = "secret.use")]
    SecretUse,
    #[serde(rename = "tool.call")]
    ToolCall,
    #[serde(rename = "audit.read")]
    AuditRead,
}

/// Facts that apply to some requests only. Rego sees each under its own name.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// A command's arguments as a list, the program's name first; or a tool's arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Still encoded, and without its `?`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<serde_json::Value>,
    /// None where an HTTP request has no body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Payload>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files_read: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files_written: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdout: Option<String>,
}

/// What is known of the bytes of an HTTP request's body.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Payload {
    /// They are streamed, so no later body can be told to be the same.
    Unread,
    /// In hexadecimal.
    Sha256(String),
}

impl Request {
    pub fn new(
        capability: Capability,
        resource: impl Into<String>,
        operation: impl Into<String>,
    ) -> Self {
        Self {
            capability,
            resource: resource.into(),
            operation: operation.into(),
            concern: None,
            details: Details::default(),
        }
    }

    /// May this name be given an address at all? Never answered with "ask".
    pub fn resolve(host: &HostName) -> Self {
        let mut request = Self::new(Capability::NetworkConnect, host.as_str(), "resolve");
        request.details.host = Some(host.to_string());
        request
    }

    /// A TCP connection whose bytes nobody will look at.
    pub fn connect(host: &HostName, port: u16) -> Self {
        let mut request =
            Self::new(Capability::NetworkConnect, format!("{host}:{port}"), "connect");
        request.details.host = Some(host.to_string());
        request.details.port = Some(port);
        request
    }

    /// One HTTP request. `path` is still encoded, and has no query.
    pub fn fetch(host: &HostName, port: u16, method: &str, path: &str) -> Self {
        let mut request = Self::connect(host, port);
        request.capability = Capability::NetworkFetch;
        request.resource.push_str(path);
        request.operation = method.to_owned();
        request.details.method = Some(method.to_owned());
        request.details.path = Some(path.to_owned());
        request
    }

    /// The start of a program: the file that was really loaded, and its arguments from `argv[0]`.
    pub fn exec(program: impl Into<String>, argv: Vec<String>) -> Self {
        let mut request = Self::new(Capability::ProcessExec, program, "exec");
        request.details.args = Some(argv.into());
        request
    }

    /// The resource, and the query if there is one: what a person is asked about.
    pub fn target(&self) -> String {
        match &self.details.query {
            Some(query) => format!("{}?{query}", self.resource),
            None => self.resource.clone(),
        }
    }

    /// Whether an exact repeat of it could be recognised.
    pub fn is_repeatable(&self) -> bool {
        self.details.payload != Some(Payload::Unread)
    }

    pub fn is_resolve(&self) -> bool {
        self.capability == Capability::NetworkConnect && self.operation == "resolve"
    }

    /// Whether this shows the rules the result of a tool call that was allowed and has run.
    pub fn is_result(&self) -> bool {
        self.capability == Capability::ToolCall && self.operation == "result"
    }

    /// SHA-256 over every field, in hexadecimal. An approval is bound to it.
    pub fn digest(&self) -> String {
        digest_of(self)
    }
}

impl Capability {
    pub const ALL: [Self; 9] = [
        Self::FilesystemRead,
        Self::FilesystemWrite,
        Self::FilesystemDelete,
        Self::ProcessExec,
        Self::NetworkConnect,
        Self::NetworkFetch,
        Self::SecretUse,
        Self::ToolCall,
        Self::AuditRead,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::FilesystemRead => "filesystem.read",
            Self::FilesystemWrite => "filesystem.write",
            Self::FilesystemDelete => "filesystem.delete",
            Self::ProcessExec => "process.exec",
            Self::NetworkConnect => "network.connect",
            Self::NetworkFetch => "network.fetch",
            Self::SecretUse => "secret.use",
            Self::ToolCall => "tool.call",
            Self::AuditRead => "audit.read",
        }
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Capability {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        Self::ALL.into_iter().find(|known| known.as_str() == name).ok_or_else(|| {
            let nearest = text::nearest(name, Self::ALL.map(Self::as_str)).unwrap_or_default();
            Invalid::new("capability", name, format!("the nearest is `{nearest}`"))
        })
    }
}

pub(crate) fn digest_of(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("requests and policies have only text for keys");
    hex::encode(Sha256::digest(json))
}
