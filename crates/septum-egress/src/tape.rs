//! Recording HTTP exchanges, and answering from a recording.
//!
//! A tape sees each exchange as the box sees it: with stand-ins, never with a real secret.

use std::{collections::BTreeMap, io, sync::Arc};

use serde::{Deserialize, Serialize};

/// What becomes of a run's HTTP exchanges.
#[derive(Clone, Default)]
pub enum Tape {
    #[default]
    Off,
    Record(Arc<dyn Recorder>),
    /// Nothing is looked up or dialled, and no secret is read.
    Replay(Arc<dyn Player>),
}

/// Stores exchanges, several of which may be under way at once.
pub trait Recorder: Send + Sync {
    /// Called once policy has allowed a request, before it is sent. An error here or from the
    /// track stops the exchange.
    fn begin(&self, asked: &Asked) -> io::Result<Box<dyn Track>>;
}

/// One exchange being stored. It is over when the track is dropped.
pub trait Track: Send {
    fn append(&mut self, event: Event) -> io::Result<()>;
}

/// Finds stored exchanges.
pub trait Player: Send + Sync {
    /// [`Egress::stand_ins`](crate::Egress::stand_ins) of the recorded run.
    fn stand_ins(&self) -> BTreeMap<String, String>;

    /// Every event of the exchange that answers this request, in the order stored. `body_sha256`
    /// is over what would have been its [`Event::Sent`] bytes. With `None` the box gets a 502.
    fn answer(&self, asked: &Asked, body_sha256: [u8; 32]) -> Option<Events>;
}

pub type Events = Box<dyn Iterator<Item = io::Result<Event>> + Send + Sync>;

/// Names are in lower case.
pub type Headers = Vec<(String, Vec<u8>)>;

/// The head of a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Asked {
    pub method: String,
    /// With scheme, port and query.
    pub url: String,
    pub headers: Headers,
}

/// One step of an exchange.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// Part of the request's body.
    Sent(Vec<u8>),
    Head {
        status: u16,
        headers: Headers,
    },
    /// Part of the response's body; after status 101, one WebSocket frame.
    Received(Vec<u8>),
    Trailers(Headers),
    /// Part of a WebSocket message from the box. A replay waits for the `last` part of each.
    Message {
        payload: Vec<u8>,
        last: bool,
    },
    /// The response broke off here.
    Broken,
}
