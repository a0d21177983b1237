//! HTTP exchanges: kept as the box saw them, and answered again from that.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::Journal;
use super::evidence::{Draft, Evidence};
use super::format::{Entry, Exchange};
use crate::network::tape::{Asked, Event, Events, Player, Recorder, Track};

pub struct Recordist {
    journal: Arc<Journal>,
    count: AtomicUsize,
    open: Mutex<Vec<Weak<Take>>>,
}

/// One exchange, until it is filed.
struct Take(Mutex<Option<(Exchange, Sha256, Draft)>>, Arc<Journal>);

pub struct Playback {
    pub evidence: Evidence,
    pub stand_ins: BTreeMap<String, String>,
    pub state: Mutex<Progress>,
}

#[derive(Default)]
pub struct Progress {
    pub unused: Vec<Exchange>,
    /// Each as its method and URL.
    pub missing: Vec<String>,
    pub other_body: Vec<String>,
}

impl Recordist {
    pub fn new(journal: Arc<Journal>) -> Self {
        Self { journal, count: AtomicUsize::new(0), open: Mutex::default() }
    }

    /// Files what is still under way: a client may leave once it has read enough.
    pub fn close(&self) {
        self.open.lock().drain(..).filter_map(|take| take.upgrade()).for_each(|take| take.file());
    }
}

impl Recorder for Recordist {
    fn begin(&self, asked: &Asked) -> io::Result<Box<dyn Track>> {
        let mut draft = self.journal.evidence.draft()?;
        draft.append(&without_credentials(asked))?;
        let (method, url) = (asked.method.clone(), asked.url.clone());
        let (number, body, track) =
            (self.count.fetch_add(1, Ordering::Relaxed), "".into(), "".into());
        let exchange = Exchange { number, method, url, body, track };
        let take =
            Arc::new(Take(Some((exchange, Sha256::new(), draft)).into(), self.journal.clone()));
        let mut open = self.open.lock();
        open.retain(|take| take.strong_count() > 0);
        open.push(Arc::downgrade(&take));
        Ok(Box::new(Held(take)))
    }
}

/// Files the exchange while it is still in the list, so that `close` waits for that.
struct Held(Arc<Take>);

impl Track for Held {
    fn append(&mut self, event: Event) -> io::Result<()> {
        let mut state = self.0.0.lock();
        let (_, body, draft) = state.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        if let Event::Sent(bytes) = &event {
            body.update(bytes);
        }
        draft.append(&event).inspect_err(|error| self.0.1.fail(error))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0.file();
    }
}

impl Take {
    fn file(&self) {
        let mut state = self.0.lock();
        if let Some((exchange, body, draft)) = state.take() {
            let body = hex::encode(body.finalize());
            self.1
                .note(draft.seal().map(|track| Entry::Http(Exchange { body, track, ..exchange })));
        }
    }
}

/// An agent's own login travels in headers too, and a replay has no use for any.
fn without_credentials(asked: &Asked) -> Asked {
    let mut asked = asked.clone();
    for (name, value) in &mut asked.headers {
        if ["auth", "cookie", "key", "secret", "token"].iter().any(|word| name.contains(word)) {
            *value = b"masked".into();
        }
    }
    asked
}

impl Player for Playback {
    fn stand_ins(&self) -> BTreeMap<String, String> {
        self.stand_ins.clone()
    }

    /// Bodies carry times and session ids, so failing an equal one, the next in order will do.
    fn answer(&self, asked: &Asked, body_sha256: [u8; 32]) -> Option<Events> {
        let (mut state, body) = (self.state.lock(), hex::encode(body_sha256));
        let alike = |it: &Exchange| it.method == asked.method && it.url == asked.url;
        let equal = state.unused.iter().position(|it| alike(it) && it.body == body);
        let found = equal.or_else(|| state.unused.iter().position(alike));
        let request = format!("{} {}", asked.method, asked.url);
        match (found, equal) {
            (None, _) => state.missing.push(request),
            (_, None) => state.other_body.push(request),
            _ => {}
        }
        let mut track = self.evidence.track(&state.unused.remove(found?).track).ok()?;
        track.take::<Asked>().ok()?;
        Some(Box::new(std::iter::from_fn(move || track.take().transpose())))
    }
}
