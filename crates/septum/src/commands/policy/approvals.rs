//! `septum pending`, `approve` and `deny`

use std::io::Write;

use anyhow::Context;
use jiff::Timestamp;
use septum_policy::text::escape;
use septum_run::authority::{Answer, AuthorityCall, Pending};
use septum_run::store::{Store, current_project};
use serde_json::json;

use super::call;
use crate::report;

#[derive(clap::Args)]
pub struct PendingArgs {
    /// Only this run's, not those of all
    run: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct ApproveArgs {
    #[command(flatten)]
    question: Question,
    /// Allow this very request again and again, for the rest of the run
    #[arg(long)]
    for_run: bool,
}

#[derive(clap::Args)]
pub struct Question {
    /// As `septum pending` shows it
    id: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn pending(args: &PendingArgs) -> anyhow::Result<()> {
    let store = Store::open()?;
    let mut pending = match &args.run {
        Some(run) => {
            call(&store.resolve(Some(run), &current_project()?)?, AuthorityCall::Pending)?.pending
        }
        // A run that is just starting or ending has no questions, and must not hide the others'.
        None => (store.live()?.iter())
            .filter_map(|run| call(run, AuthorityCall::Pending).ok())
            .flat_map(|reply| reply.pending)
            .collect(),
    };
    pending.sort_by_key(|question| question.expires);
    if args.json {
        return report::json(&pending);
    }
    if pending.is_empty() {
        report::remark("nothing is pending");
    }
    let mut out = std::io::stdout().lock();
    for question in pending {
        let left = question.expires.duration_since(Timestamp::now()).as_secs().max(0);
        writeln!(out, "{}  {}  {}", question.id, question.capability, question.summary())?;
        writeln!(out, "    {}; denied in {left}s", escape(&question.rule))?;
    }
    Ok(())
}

pub fn approve(args: &ApproveArgs) -> anyhow::Result<()> {
    answer(&args.question, if args.for_run { Answer::ForTheRun } else { Answer::Once })
}

pub fn deny(question: &Question) -> anyhow::Result<()> {
    answer(question, Answer::No)
}

fn answer(Question { id, json }: &Question, answer: Answer) -> anyhow::Result<()> {
    let (store, run) = (Store::open()?, Pending::run_of(id));
    let run = store.live()?.into_iter().find(|live| Some(live.id()) == run);
    let run =
        run.with_context(|| format!("`{}` is not pending; see `septum pending`", escape(id)))?;
    call(&run, AuthorityCall::Answer { id: id.clone(), answer })?;
    if *json { report::json(&json!({ "id": id, "answer": answer })) } else { Ok(()) }
}
