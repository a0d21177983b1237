//! What a person does with a run's changes. Each action is recorded before it takes effect.

use std::io;
use std::path::PathBuf;

use septum_audit::{Decision, Event, Kind};
use septum_changes::{Action, Choice, Done, OnConflict, Outcome, Review, Stage};
use serde_json::json;

use super::retention::EXPIRED;
use super::{Error, Result, note_size};
use crate::store::{RunDir, State};

/// How many paths one record names.
const PATHS_PER_RECORD: usize = 200;

/// The changes of one run.
pub struct Changes<'a> {
    run: &'a RunDir,
    /// `None` if the run left none.
    stage: Option<Stage>,
}

impl<'a> Changes<'a> {
    pub fn of(run: &'a RunDir) -> Result<Self> {
        match Stage::open(run.store().root(), run.path())? {
            None if run.meta().notes.contains_key(EXPIRED) => Err(Error::Expired(run.id().into())),
            stage => Ok(Self { run, stage }),
        }
    }

    /// The changes at or beneath some absolute `paths`, or all of them. The run may still be going.
    pub fn review(&self, paths: &[PathBuf]) -> Result<Review<'_>> {
        let mut review = self.stage.as_ref().map(Stage::review).transpose()?.unwrap_or_default();
        let project = self.run.meta().project;
        review.narrow(|path| {
            paths.is_empty() || paths.iter().any(|wanted| project.join(path).starts_with(wanted))
        });
        Ok(review)
    }

    /// Whether an undo would also take back what the person did beside the run.
    pub fn undo_needs_consent(&self) -> Result<bool> {
        let live = self.stage.as_ref().filter(|stage| stage.is_live());
        Ok(live.map(Stage::is_taken_back).transpose()? == Some(false))
    }

    /// Applies, discards or undoes the changes at or beneath some absolute `paths`, or all of them.
    pub fn act(&self, action: Action, paths: &[PathBuf], on_conflict: OnConflict) -> Result<Done> {
        if self.run.state().is_live() {
            return Err(Error::Running(self.run.id().into()));
        }
        let Some(stage) = &self.stage else {
            let unknown =
                paths.first().map(|path| septum_changes::Error::NoSuchChange(path.clone()));
            return unknown
                .map_or(Ok(Done { action, changed: 0, outcome: Outcome::default() }), |error| {
                    Err(error.into())
                });
        };
        let log = self.run.log()?;
        let announce = |action: Action, paths: &[PathBuf]| {
            let record = |paths: &[PathBuf]| Event {
                subject: Some(format!("uid:{}", rustix::process::getuid().as_raw())),
                capability: Some("filesystem.write".into()),
                resource: Some(self.run.meta().project.to_string_lossy().into()),
                operation: Some(action.to_string()),
                decision: (action != Action::Discard).then_some(Decision::Allow),
                detail: Some(json!({
                    "paths": paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
                    "forced": on_conflict == OnConflict::Overwrite,
                })),
                ..Event::new(Kind::Change)
            };
            paths
                .chunks(PATHS_PER_RECORD)
                .try_for_each(|paths| log.append(&record(paths)))
                .map_err(io::Error::other)
        };
        let built_on = action == Action::Undo && self.may_be_built_on()?;
        let choice = Choice { paths, on_conflict, built_on, announce: &announce };
        let done = match action {
            Action::Apply | Action::Redo => stage.apply(choice),
            Action::Discard => stage.discard(choice),
            Action::Undo => stage.undo(choice),
        };
        let outcome = match &done {
            Ok(done) if done.changed == 0 => "nothing to do".into(),
            Ok(done) => done.action.past().into(),
            Err(error) => format!("failed: {error}"),
        };
        let recorded = log.append(&Event {
            operation: Some(action.to_string()),
            outcome: Some(outcome),
            ..Event::new(Kind::Change)
        });
        let (recorded, done) = (recorded.and_then(|()| log.finish()), done?);
        let state = if done.outcome.has_held() { State::Held } else { State::Done };
        if state != self.run.state() {
            self.run.set_state(state)?;
        }
        note_size(self.run, &done.outcome)?;
        Ok(recorded.map(|()| done)?)
    }

    /// Whether a run that has seen these changes is still going, or has changes held.
    fn may_be_built_on(&self) -> Result<bool> {
        let own = self.run.meta();
        let (open, _) = self.run.store().recent(0, Some(&own.project))?;
        Ok(open.iter().any(|run| run.meta().ended.is_none_or(|end| Some(end) > own.ended)))
    }
}
