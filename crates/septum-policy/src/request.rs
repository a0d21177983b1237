//! Whatever a workload wants from outside its box.

use serde::{Deserialize, Serialize};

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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files_read: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files_written: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdout: Option<String>,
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
}
