//! Narrow tools for a model, on one run: each call is decided, confined and recorded, and each
//! result is labelled as data.

mod history;
mod provenance;
mod reply;
mod server;
mod session;
mod stdio;
mod tools;
mod wrap;

pub use server::serve;
pub use session::Session;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Run(#[from] septum_run::Error),
    #[error("cannot talk to the client: {0}")]
    Client(String),
    #[error("mcp.tools: there is no tool `{typed}`; did you mean `{nearest}`?")]
    UnknownTool { typed: String, nearest: String },
    /// `status` is the server's, if it has ended.
    #[error("the wrapped server did not start: {cause}")]
    Wrapped { cause: String, status: Option<u8> },
}
