//! `request_access`: the model may ask, and only a person can answer.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use septum_policy::{Capability, Denied, NetRule, Span};
use septum_run::authority::{LeaseInfo, LeaseTerms};
use serde::Deserialize;

use crate::reply::{Failure, Reply};
use crate::session::{Call, Session, TICK};

/// Some clients give up on a call after a minute.
const LONGEST_WAIT: u64 = 45;
const DURATION: Span = Span(Duration::from_secs(15 * 60));

#[derive(Deserialize)]
struct Arguments {
    capability: String,
    resource: String,
    reason: Option<String>,
    duration: Option<Span>,
    wait: Option<u64>,
}

/// The latest question about each capability and resource.
#[derive(Default)]
pub struct Petitions(Mutex<HashMap<(Capability, String), Question>>);

#[derive(Clone)]
struct Question {
    id: String,
    answer: Arc<OnceLock<Result<LeaseInfo, Denied>>>,
}

/// Asking again does not ask the person again, until the answer has been told and is of no more use.
pub fn request(session: &Session, call: &Call) -> Result<Reply, Failure> {
    let Arguments { capability, resource, reason, duration, wait } = call.parse()?;
    let key = (capability.parse()?, resource);
    let mut questions = session.petitions.0.lock();
    let lapsed = |question: &&Question| matches!(question.answer.get(), Some(Ok(lease)) if !is_live(session, lease));
    let question = match questions.get(&key).filter(|question| !lapsed(question)) {
        Some(question) => question.clone(),
        None => {
            let (capability, resource, duration) =
                (key.0, key.1.clone(), duration.or(Some(DURATION)));
            let terms =
                LeaseTerms { capability, resource, operations: Vec::new(), duration, uses: None };
            let petition = session.run.authority().petition(terms, &reason.unwrap_or_default())?;
            let question = Question { id: petition.id().to_owned(), answer: Arc::default() };
            let answer = question.answer.clone();
            std::thread::Builder::new().spawn(move || answer.set(petition.wait()).is_ok())?;
            questions.insert(key.clone(), question.clone());
            question
        }
    };
    drop(questions);

    let Question { id, answer } = question;
    let deadline = Instant::now() + Duration::from_secs(wait.unwrap_or(0).min(LONGEST_WAIT));
    let is_open = || session.run.authority().pending().iter().any(|pending| pending.id == id);
    while answer.get().is_none() && (Instant::now() < deadline || !is_open()) {
        call.go_on()?;
        std::thread::sleep(TICK);
    }
    let (status, summary) = match answer.get() {
        None => (
            "pending",
            format!(
                "Nothing has changed yet. A person answers with `septum approve {id}` or `septum deny {id}`: \
             tell them so. Call again, with `wait`, to hear the answer."
            ),
        ),
        Some(Ok(lease)) => {
            ("granted", format!("A person granted {} on {}.", lease.capability, lease.resource))
        }
        Some(Err(denied)) => {
            session.petitions.0.lock().remove(&key);
            ("denied", denied.rule.clone())
        }
    };
    Ok(Reply {
        failed: status == "denied",
        ..Reply::summary(summary).fact("status", status).fact("id", id)
    })
}

impl Petitions {
    /// The network that was granted this way and still is, oldest first.
    pub fn network(&self, session: &Session) -> Vec<NetRule> {
        let granted = |question: &Question| Some(question.answer.get()?.as_ref().ok()?.id.clone());
        let ids: Vec<String> = self.0.lock().values().filter_map(granted).collect();
        let mut leases = if ids.is_empty() { Vec::new() } else { session.run.authority().leases() };
        leases.retain(|lease| ids.contains(&lease.id) && lease.state == "live");
        leases.retain(|lease| {
            matches!(lease.capability, Capability::NetworkConnect | Capability::NetworkFetch)
        });
        leases.iter().filter_map(|lease| lease.resource.parse().ok()).collect()
    }
}

fn is_live(session: &Session, lease: &LeaseInfo) -> bool {
    session.run.authority().leases().iter().any(|it| it.id == lease.id && it.state == "live")
}
