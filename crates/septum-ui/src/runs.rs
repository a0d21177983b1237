//! Runs: what they are under, what they use and ask for, and what a person tells them.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, TryRecvError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use septum_audit::{Lines, Record, command_line};
use septum_run::Client;
use septum_run::authority::{Answer, AuthorityCall, Pending};
use septum_run::store::RunDir;
use septum_taxonomy::{Fingerprint, Layer, Threat};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::{App, Nothing};

/// How long the list of runs waits for supervisors. One that Ctrl-Z has stopped never answers.
const PATIENCE: Duration = Duration::from_millis(500);
/// How long a run may be left out of the list because it is starting.
const START: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
pub struct Listing {
    /// How many finished runs to list.
    done: usize,
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Action {
    Pause,
    Resume,
    Stop,
    Revoke { lease: String },
    Answer { id: String, answer: Answer },
}

/// Asks all supervisors at once for their open questions. It keeps the calls that are overdue, so
/// that a silent supervisor costs one thread and one wait.
#[derive(Default)]
pub struct Canvass(Mutex<HashMap<String, Receiver<Vec<Pending>>>>);

pub fn list(app: &App, listing: &Listing) -> Result<Value> {
    septum_run::recover(&app.store, &|_| {})?;
    let (mut runs, older) = app.store.recent(listing.done, None)?;
    runs.retain(|run| !is_starting(run));
    let described: Vec<_> = runs.iter().map(describe).collect();
    let mut pending = app.canvass.pending(runs.into_iter().filter(|run| run.state().is_live()));
    pending.sort_by_key(|question| question.expires);
    let question = |it: &Pending| {
        json!({
            "id": it.id, "run_id": it.run_id, "capability": it.capability, "summary": it.summary(),
            "cwd": it.cwd, "rule": it.rule, "expires": it.expires,
        })
    };
    let pending: Vec<_> = pending.iter().map(question).collect();
    Ok(json!({ "runs": described, "older": older, "pending": pending }))
}

/// A run with its usage and leases, which are null unless its supervisor answers.
pub fn status(_: &App, run: &RunDir, _: Nothing) -> Result<Value> {
    let mut status = describe(run);
    if let Ok(client) = Client::connect(run)
        && let Ok(usage) = client.usage()
        && let Ok(reply) = client.authority(AuthorityCall::Leases)
    {
        (status["usage"], status["leases"]) = (json!(usage), json!(reply.leases));
    }
    Ok(status)
}

pub fn act(_: &App, run: &RunDir, action: Action) -> Result<Value> {
    let client = Client::connect(run)?;
    match action {
        Action::Pause => client.pause()?,
        Action::Resume => client.resume()?,
        Action::Stop => drop(client.stop()?),
        Action::Revoke { lease } => drop(client.authority(AuthorityCall::Revoke { lease })?),
        Action::Answer { id, answer } => {
            drop(client.authority(AuthorityCall::Answer { id, answer })?)
        }
    }
    Ok(Value::Null)
}

/// The fingerprint spelt out, with the advice that the run's first record holds.
pub fn protection(app: &App, run: &RunDir, _: Nothing) -> Result<Value> {
    let fingerprint: Fingerprint =
        run.meta().fingerprint.context("this run never started")?.parse()?;
    let mut lines = Lines::open(&app.log_of(run)?)?;
    let start = lines.next_line()?.and_then(|line| Record::parse(line).ok());
    let detail = start.map(|start| start.detail()).unwrap_or_default();
    let layers = Layer::ALL.map(|layer| {
        let strength = fingerprint.strength(layer);
        let mut reasons = detail["raise"].as_array().into_iter().flatten();
        json!({
            "id": layer, "name": layer.name(), "strength": strength, "kind": strength.name(),
            "meaning": strength.meaning(),
            "advice": reasons.find(|reason| reason["layer"] == json!(layer)),
        })
    });
    let coverage = fingerprint.coverage();
    let threats = Threat::ALL
        .map(|it| json!({ "id": it, "name": it.name(), "rating": coverage.of(it).name() }));
    Ok(json!({ "layers": layers, "threats": threats }))
}

/// What `septum audit verify` says of the run.
pub fn audit(app: &App, run: &RunDir, _: Nothing) -> Result<Value> {
    let ledger = app.store.ledger()?.read()?;
    let report = app.store.verify(run.id(), &ledger, None)?;
    let in_ledger = || Some(format!("the ledger is broken at its {}", ledger.fault.as_ref()?));
    let fault = report.fault.as_ref().map(ToString::to_string).or_else(in_ledger);
    Ok(
        json!({ "status": report.status, "records": report.records, "signed": report.signed, "fault": fault }),
    )
}

/// Until its first record a run has nothing to show. Later on, a missing log is worth seeing.
fn is_starting(run: &RunDir) -> bool {
    run.state().is_live()
        && run.meta().started + START > jiff::Timestamp::now()
        && !run.log_path().metadata().is_ok_and(|log| log.len() > 0)
}

fn describe(run: &RunDir) -> Value {
    let meta = run.meta();
    let mut listing = json!(meta.listing());
    listing["command"] = command_line(&meta.command).into();
    listing
}

impl Canvass {
    fn pending(&self, runs: impl Iterator<Item = RunDir>) -> Vec<Pending> {
        let mut overdue = self.0.lock();
        overdue.retain(|_, call| matches!(call.try_recv(), Err(TryRecvError::Empty)));
        let ask = |run: RunDir| {
            let (id, (sender, call)) = (run.id().to_owned(), mpsc::channel());
            std::thread::spawn(move || {
                let reply =
                    Client::connect(&run).and_then(|it| it.authority(AuthorityCall::Pending));
                sender.send(reply.unwrap_or_default().pending)
            });
            (id, call)
        };
        let calls: Vec<_> = runs.filter(|run| !overdue.contains_key(run.id())).map(ask).collect();
        let (deadline, mut pending) = (Instant::now() + PATIENCE, Vec::new());
        for (id, call) in calls {
            match call.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Err(RecvTimeoutError::Timeout) => drop(overdue.insert(id, call)),
                reply => pending.extend(reply.unwrap_or_default()),
            }
        }
        pending
    }
}
