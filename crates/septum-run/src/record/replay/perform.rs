//! Follows a recording's cues in their order, so that steps overlap as they did.

use std::collections::BTreeMap;
use std::io::{BufRead, Cursor};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use serde_json::{Map, Value};

use super::compare::{Difference, Judge};
use super::script::{Cue, Step, between};
use super::{Caller, Replay, command};
use crate::Run;
use crate::error::{At, Error, Result};
use crate::record::format::{Action, StepResult};

/// How often a wait looks up.
pub const TICK: Duration = Duration::from_millis(5);
/// The longest pause that is kept for the sake of a process that an earlier command left running.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// What a step came to this time.
pub struct Redone {
    /// `None` if the replay had to end it.
    pub status: Option<u8>,
    pub outputs: BTreeMap<String, Box<dyn BufRead + Send>>,
}

pub fn all(
    replay: &Replay,
    run: &Run,
    judge: &mut Judge,
    caller: Option<Caller>,
) -> Result<Option<Difference>> {
    let (script, over) = (&replay.script, AtomicBool::new(false));
    let last_end = script.cues.iter().rposition(|(_, cue)| matches!(cue, Cue::End(_)));
    let cues = &script.cues[..last_end.map_or(0, |at| at + 1)];
    let redo = |step: &Step, result: &StepResult| match (&step.action, caller) {
        (Action::Command(command), _) => {
            command::redo(run, &replay.evidence, command, step, result, &over)
        }
        (Action::Call { tool, arguments }, Some(caller)) => {
            let limit = if result.cut_short { step.took } else { patience(step) };
            let redone = call(caller, tool, arguments, limit, &over, [run.dir().id(), &replay.id]);
            Ok(Redone { status: redone.status.filter(|_| !result.cut_short), ..redone })
        }
        (Action::Call { .. }, None) => {
            Err(Error::Refused("this recording needs the tool server".into()))
        }
    };
    thread::scope(|scope| {
        let mut running = BTreeMap::<usize, ScopedJoinHandle<Result<Redone>>>::new();
        let mut last = None;
        let mut follow = |(at, cue): &(_, Cue)| {
            if let Some((then, now)) =
                last.filter(|_| !matches!(cue, Cue::End(_) | Cue::Answer(..)))
            {
                let pause = match between(then, *at) {
                    pause if !running.is_empty() => pause,
                    pause if caller.is_none() && run.has_processes() => pause.min(LONGEST_PAUSE),
                    _ => Duration::ZERO,
                };
                thread::sleep(pause.saturating_sub(Instant::elapsed(&now)));
            }
            let mut found = None;
            match cue {
                Cue::Begin(number) => {
                    let step = &script.steps[number - 1];
                    if let Some(result) = &step.result {
                        let thread =
                            thread::Builder::new().spawn_scoped(scope, || redo(step, result));
                        running.insert(*number, thread.during("start a thread")?);
                    }
                }
                Cue::End(number) => {
                    let step = &script.steps[number - 1];
                    if let Some((thread, result)) = running.remove(number).zip(step.result.as_ref())
                    {
                        let redone = thread
                            .join()
                            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                        found = compare(judge, *number, step, result, redone)?;
                    }
                }
                _ => intervene(run, cue, || running.values().any(|thread| !thread.is_finished()))?,
            }
            last = Some((*at, Instant::now()));
            Ok(found)
        };
        let found = cues.iter().find_map(|cue| follow(cue).transpose()).transpose();
        over.store(true, Ordering::Relaxed);
        found
    })
}

/// How long a step may take before it counts as hung.
pub fn patience(step: &Step) -> Duration {
    step.took * 10 + Duration::from_secs(30)
}

fn compare(
    judge: &mut Judge,
    number: usize,
    step: &Step,
    result: &StepResult,
    redone: Redone,
) -> Result<Option<Difference>> {
    if result.cut_short {
        judge.note(format!(
            "step {number} was cut short when it was recorded, and is compared that far"
        ));
    }
    let found = judge.step(result, redone).during("read the recording")?;
    let action = || septum_policy::text::shorten(&step.action.summary(), 200).into_owned();
    Ok(found.map(|found| Difference { step: Some(number), action: Some(action()), ..found }))
}

/// `ids` are the replay's and the recorded run's: Septum's own messages name the run.
fn call(
    caller: Caller,
    tool: &str,
    arguments: &Map<String, Value>,
    limit: Duration,
    over: &AtomicBool,
    ids: [&str; 2],
) -> Redone {
    let (cancel, began) = (Arc::new(AtomicBool::new(false)), Instant::now());
    let (calling, done) = mpsc::channel::<()>();
    let result = thread::scope(|scope| {
        let flag = &cancel;
        scope.spawn(move || {
            while done.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                flag.fetch_or(
                    began.elapsed() > limit || over.load(Ordering::Relaxed),
                    Ordering::Relaxed,
                );
            }
        });
        let result = caller(tool, arguments, cancel.clone());
        drop(calling);
        result
    });
    let reader = |text: String| {
        Box::new(Cursor::new(text.replace(ids[0], ids[1]))) as Box<dyn BufRead + Send>
    };
    let outputs = result.outputs.into_iter().map(|(name, text)| (name.to_owned(), reader(text)));
    Redone {
        status: (!result.cancelled).then_some(result.failed.into()),
        outputs: outputs.collect(),
    }
}

/// Does what a person did. Where that is not possible any more, the steps will differ.
fn intervene(run: &Run, cue: &Cue, may_yet_ask: impl Fn() -> bool) -> Result<()> {
    let authority = run.authority();
    match cue {
        // A lease on a further tree or on a socket has nothing to refer to in a replay.
        Cue::Grant(terms) => drop(authority.grant(terms.clone())),
        Cue::Revoke(capability, resource) => {
            let mut live = authority.leases().into_iter().filter(|lease| lease.state == "live");
            if let Some(lease) =
                live.rfind(|it| it.capability == *capability && it.resource == *resource)
            {
                authority.revoke(&lease.id)?;
            }
        }
        Cue::Answer(capability, resource, answer) => loop {
            let (waiting, pending) = (may_yet_ask(), authority.pending());
            match pending.iter().find(|it| it.capability == *capability && it.resource == *resource)
            {
                Some(question) => {
                    let leases = authority.leases().len();
                    authority.answer(&question.id, *answer)?;
                    // A petition's lease is made on another thread, and the next step may need it.
                    let due =
                        question.operation == "grant" && *answer != crate::authority::Answer::No;
                    let awaited =
                        (0..200).take_while(|_| due && authority.leases().len() == leases);
                    break awaited.for_each(|_| thread::sleep(TICK));
                }
                None if waiting => thread::sleep(TICK),
                None => break,
            }
        },
        Cue::Begin(_) | Cue::End(_) => {}
    }
    Ok(())
}
