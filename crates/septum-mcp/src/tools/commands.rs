//! The tools that start a program in the box.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use septum_audit::{Decision, Lines, Record, command_line};
use septum_jail::Stdio;
use septum_policy::Tool;
use septum_policy::text::decode;
use septum_run::config::Ecosystem;
use septum_run::{Launch, Network, Output};
use serde::Deserialize;

use crate::reply::{Denial, Failure, Reply};
use crate::session::{Call, Session, TICK};

/// For a command whose entry sets none.
pub const TIME_LIMIT: Duration = Duration::from_secs(600);
/// How many of a command's distinct denials the model is told of.
const DENIALS: usize = 10;

#[derive(Deserialize)]
struct Arguments {
    argv: Vec<String>,
    timeout: Option<u64>,
}

/// What the log and the files were like before something ran.
pub struct Before {
    log: u64,
    denials: u64,
    files: Stamps,
}

/// For each changed file that exists, what no write leaves as it was.
type Stamps = BTreeMap<PathBuf, Option<(u64, i64, i64)>>;

/// An entry of `[tools]`. The model has no say in its arguments.
pub fn entry(session: &Session, call: &Call) -> Result<Reply, Failure> {
    let entry = session
        .run
        .policy()
        .tools
        .get(&call.name)
        .ok_or_else(|| Failure::new("there is no such tool"))?;
    report(session, call, Launch::tool(entry))
}

/// `run_test` and `run_linter` where the policy has no entry: what is usual for such a project.
pub fn usual(session: &Session, call: &Call) -> Result<Reply, Failure> {
    let project = &session.run.stage().trees()[0].real;
    let mut tools = Ecosystem::of(project).into_iter().map(|kind| kind.tools(project));
    let Some(line) =
        tools.find_map(|tools| if call.name == "run_test" { tools.test } else { tools.lint })
    else {
        let name = &call.name;
        return Err(Failure::new(format!(
            "this project has no command for {name}. A person can set tools.{name} in the policy."
        )));
    };
    report(
        session,
        call,
        Launch::tool(&Tool { argv: line.split(' ').map(Into::into).collect(), ..Tool::default() }),
    )
}

/// `run_command`, which has the run's network.
pub fn any(session: &Session, call: &Call) -> Result<Reply, Failure> {
    let Arguments { argv, timeout } = call.parse()?;
    if argv.is_empty() || argv.iter().any(|word| word.contains('\0')) {
        return Err(Failure::new("argv must name a program, and cannot hold a NUL"));
    }
    let timeout = timeout
        .filter(|seconds| *seconds > 0)
        .map(|seconds| Duration::from_secs(seconds).min(TIME_LIMIT));
    report(session, call, Launch { timeout, ..Launch::new(argv) })
}

/// Runs a command to its end, its time limit or the call's cancellation.
pub fn output(
    session: &Session,
    call: &Call,
    mut launch: Launch,
    input: Option<io::PipeReader>,
) -> septum_run::Result<Output> {
    launch.timeout.get_or_insert(TIME_LIMIT);
    // What a person granted at the model's request is meant for its tools.
    let mut granted = Vec::new();
    if let Network::Own { rules, .. } = &mut launch.network {
        granted = session.petitions.network(session);
        rules.extend(granted.iter().cloned());
    }
    let still_granted =
        || granted.is_empty() || session.petitions.network(session).starts_with(&granted);

    let failed = |source| septum_run::Error::Io { operation: "start the command", source };
    let ((stdout, to_stdout), (stderr, to_stderr)) =
        (io::pipe().map_err(failed)?, io::pipe().map_err(failed)?);
    let streams = [input.map(Into::into), Some(to_stdout.into()), Some(to_stderr.into())];
    let child = session.run.client()?.spawn(launch, Stdio { streams, ..Stdio::default() })?;
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let child = &child;
        std::thread::Builder::new()
            .spawn_scoped(scope, move || {
                while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                    if call.is_cancelled() || !still_granted() {
                        return child.kill();
                    }
                }
            })
            .map_err(failed)?;
        let output = child.collect([stdout, stderr]);
        drop(running);
        output
    })
}

/// A command's status and its two streams.
pub fn shown(reply: Reply, Output { exit, stdout, stderr, omitted }: Output) -> Reply {
    let mut reply = reply
        .fact("exit_code", exit.status)
        .part("stdout", decode(&stdout))
        .part("stderr", decode(&stderr))
        .decoded_from(&stdout)
        .decoded_from(&stderr);
    reply.facts.extend((omitted > 0).then(|| ("further_bytes_left_out", omitted.into())));
    // Tests that fail are the tool's answer, not its failure.
    match exit.remark {
        Some(remark) => Reply { failed: true, ..reply.part("error", remark) },
        None => reply,
    }
}

fn report(session: &Session, call: &Call, launch: Launch) -> Result<Reply, Failure> {
    let words: Vec<String> = launch.argv.iter().map(|word| word.to_string_lossy().into()).collect();
    let before = Before::now(session)?;
    let output = output(session, call, launch, None)?;
    before
        .complete(session, shown(Reply::from(format!("command:{}", command_line(&words))), output))
}

impl Before {
    pub fn now(session: &Session) -> Result<Self, Failure> {
        let (log, denials) =
            (session.run.dir().log_path().metadata()?.len(), session.run.authority().denials());
        Ok(Self { log, denials, files: stamps(session)? })
    }

    /// Adds what was written and what was denied since.
    pub fn complete(self, session: &Session, mut reply: Reply) -> Result<Reply, Failure> {
        let now = stamps(session)?;
        let paths: BTreeSet<_> = now.keys().chain(self.files.keys()).collect();
        let written = paths.into_iter().filter(|path| now.get(*path) != self.files.get(*path));
        reply.files_written = written.map(|path| path.to_string_lossy().into()).collect();
        if session.run.authority().denials() == self.denials {
            return Ok(reply);
        }
        let (mut lines, mut denials) =
            (Lines::open(&session.run.dir().log_path())?, BTreeSet::new());
        lines.seek(self.log)?;
        while let Some(line) = lines.next_line()?.filter(|_| denials.len() < DENIALS) {
            let record =
                Record::parse(line).ok().filter(|record| record.decision == Some(Decision::Deny));
            // The file requests are those of other calls, which have had their answer.
            let of_commands = |name: &String| {
                ["network.", "process.", "secret."].iter().any(|it| name.starts_with(it))
            };
            denials.extend(record.and_then(
                |Record { capability, resource, rule, remedy, .. }| {
                    Some(Denial {
                        capability: capability.filter(of_commands)?,
                        resource: resource?,
                        rule: rule?,
                        remedy,
                    })
                },
            ));
        }
        let (denials, can_ask) =
            (Vec::from_iter(denials), session.run.policy().mcp.offers("request_access"));
        Ok(if denials.is_empty() { reply } else { reply.denials("denials", &denials, can_ask) })
    }
}

/// Only Rego has a use for them.
fn stamps(session: &Session) -> Result<Stamps, Failure> {
    let paths = if session.has_rego() { session.run.changed_paths()? } else { Vec::new() };
    let stamp = |path: &PathBuf| {
        session.view.stat(path).ok().map(|it| (it.st_ino, it.st_ctime, it.st_ctime_nsec as i64))
    };
    Ok(paths.into_iter().map(|path| (path.clone(), stamp(&path))).collect())
}
