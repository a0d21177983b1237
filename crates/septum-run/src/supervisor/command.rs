//! One command from start to end: between its client and its shepherd.

use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::process::Signal;
use septum_audit::Kind;
use septum_jail::channel::{Channel, readable};
use septum_jail::{BoxNet, Command, JobEvent, JobOrder, Notice, Stdio};
use septum_policy::text::escape;
use septum_policy::{Denied, Span};

use super::calls::Watcher;
use super::monitor::Bell;
use super::{Cause, Shared, spawn};
use crate::authority::Asker;
use crate::control::protocol::{Call, Json, Reply, ToClient};
use crate::control::{Event, Exit, Launch, Network};
use crate::error::{At, Error, Result};
use crate::limits::Limit;
use crate::network::Attached;
use crate::record::CommandTake;

pub(super) const KILLED: u8 = 128 + 9;
pub(super) const TIMED_OUT: u8 = 124;

/// What a command's two threads share.
pub(super) struct Link {
    shepherd: Channel<JobOrder, JobEvent>,
    /// Held while writing to the shepherd. Renames that it is carrying out, by token.
    renames: Mutex<(u64, HashMap<u64, Notice>)>,
    /// The last `exec` that was denied, to explain a command that could not start.
    pub denial: Mutex<Option<Denied>>,
}

struct Tender<'a> {
    shared: &'a Arc<Shared>,
    network: &'a Attached,
    link: &'a Link,
    launch: &'a Launch,
    /// `None` once it has gone.
    client: Option<&'a ToClient>,
    bell: Option<Arc<Bell>>,
    deadline: Option<Instant>,
    timed_out: bool,
    exited: bool,
    take: Option<CommandTake>,
}

/// Returns when the command and all that it started have gone.
pub(super) fn serve(
    shared: &Arc<Shared>,
    client: &ToClient,
    launch: Launch,
    mut stdio: Stdio,
    umask: u32,
    foreground: bool,
) -> Result<()> {
    if shared.hold.lock().awaits_person() {
        return Err(Error::Refused(format!(
            "the run is paused; `septum resume {}` continues it",
            shared.dir.id()
        )));
    }
    let ended = || Error::Refused("the run has ended".into());
    let (network, asker, attached) = match &launch.network {
        Network::Shared => (
            shared.jail.network(),
            shared.authority.run(),
            shared.attached.lock().clone().ok_or_else(ended)?,
        ),
        Network::Own { rules, inherit } => {
            let (network, asker) =
                (shared.jail.new_network()?, shared.authority.subject(rules, *inherit)?);
            (network.clone(), asker.clone(), shared.attach_network(network, asker)?)
        }
    };
    let cwd = launch.cwd.clone().unwrap_or_else(|| shared.project.clone().into());
    let mut env = shared.env.clone();
    env.extend(launch.env.iter().cloned().chain([("PWD".into(), cwd.0.clone().into())]));
    let attended = stdio.terminal.is_some();
    let listens = attended || shared.authority.policy().may_ask();
    let bell = listens.then(|| shared.terminals.add(attended)).transpose()?;
    let command = Command {
        argv: launch.argv.clone(),
        env: env.into_iter().collect(),
        cwd,
        umask,
        foreground,
    };
    let take = match &shared.recording {
        Some(recording) => recording
            .command(client.as_fd(), &launch, umask, &mut stdio, &shared.jail)
            .during("record the command")?,
        None => None,
    };
    let job = shared.jail.spawn(command, stdio, &network)?;

    let link = Arc::new(Link {
        shepherd: job.shepherd,
        renames: Mutex::default(),
        denial: Mutex::default(),
    });
    let watcher = Watcher::new(shared.clone(), link.clone(), asker, attached.clone());
    spawn(move || watcher.run(&job.listener))?;
    let deadline = launch.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let (client, timed_out, exited) = (Some(client), false, false);
    let network = &attached;
    Tender {
        shared,
        network,
        link: &link,
        launch: &launch,
        client,
        bell,
        deadline,
        timed_out,
        exited,
        take,
    }
    .run()
}

impl Shared {
    pub(super) fn attach_network(
        &self,
        network: BoxNet,
        asker: Arc<Asker>,
    ) -> Result<Arc<Attached>> {
        let alarm = self.alarm.clone();
        let socket = move |family, kind| network.socket(family, kind);
        Ok(Arc::new(self.network.attach(socket, asker, move |reason| alarm.raise(reason))?))
    }
}

impl Link {
    /// Has the shepherd carry out a directory's rename, and answer for it.
    pub(super) fn rename(&self, rename: septum_jail::Rename, notice: Notice) {
        let mut renames = self.renames.lock();
        renames.0 += 1;
        let token = renames.0;
        match self.shepherd.send(&JobOrder::Rename { token, rename }) {
            Ok(()) => drop(renames.1.insert(token, notice)),
            Err(_) => notice.proceed(),
        }
    }

    /// A shepherd that has gone shows as the end of its channel.
    fn order(&self, order: &JobOrder) {
        let _writing = self.renames.lock();
        let _ = self.shepherd.send(order);
    }
}

impl Tender<'_> {
    fn run(mut self) -> Result<()> {
        loop {
            let bell = self.bell.as_ref().map(|bell| bell.as_fd());
            let slots = [Some(self.link.shepherd.as_fd()), self.client.map(AsFd::as_fd), bell];
            let monitor = self.shared.monitor.due();
            let next = self.deadline.into_iter().chain(monitor).min();
            let timeout = next.map(|next| next.saturating_duration_since(Instant::now()));
            let [event, call, rung] = readable(slots, timeout).during("wait for the command")?;
            if monitor.is_some_and(|due| Instant::now() >= due) {
                self.shared.start_monitor();
            }
            if self.deadline.take_if(|deadline| Instant::now() >= *deadline).is_some() {
                self.timed_out = true;
                self.link.order(&JobOrder::Kill);
            }
            if rung {
                self.bell.iter().for_each(|bell| bell.clear());
                self.tell(Event::Prompt(self.shared.prompt()));
            }
            if call {
                self.hear_client();
            }
            if !event {
                continue;
            }
            let Ok((event, _)) = self.link.shepherd.receive() else {
                self.exit(KILLED, None);
                self.link.renames.lock().1.clear();
                return Ok(());
            };
            self.hear_shepherd(event);
        }
    }

    fn hear_shepherd(&mut self, event: JobEvent) {
        match event {
            JobEvent::Confined(Ok(())) => {}
            JobEvent::Confined(Err(error)) => {
                self.exit(super::finish::FAILED, Some(escape(&Error::from(error).chain()).into()));
            }
            JobEvent::Stopped { signal } => self.tell(Event::Stopped { signal }),
            JobEvent::Exited { status } => self.exit(status, None),
            JobEvent::Renamed { token, errno } => {
                let notice = self.link.renames.lock().1.remove(&token);
                notice.into_iter().for_each(|n| {
                    n.finish(errno.map_or(Ok(()), |e| Err(Errno::from_raw_os_error(e))))
                });
            }
            JobEvent::Failed { errno, in_cwd: true } => {
                let cwd = self.launch.cwd.as_ref().map_or(&self.shared.project, |cwd| &cwd.0);
                let cause = Errno::from_raw_os_error(errno);
                let remark = format!("cannot enter {} in the box: {cause}", cwd.display());
                self.exit(super::finish::FAILED, Some(escape(&remark).into()));
            }
            JobEvent::Failed { errno, .. } => {
                let program =
                    self.launch.argv.first().map(|word| word.to_string_lossy()).unwrap_or_default();
                let (status, cause) =
                    match (self.link.denial.lock().take(), Errno::from_raw_os_error(errno)) {
                        (Some(denied), _) => (126, format!("denied: {denied}")),
                        (None, Errno::NOENT) if program.contains(' ') => (
                            127,
                            "not found in the box; a shell's command line goes after `sh -c`"
                                .into(),
                        ),
                        (None, Errno::NOENT) if program.contains('/') => {
                            (127, "not found in the box, or its interpreter is not".into())
                        }
                        (None, Errno::NOENT) => (127, "not found in the box".into()),
                        (None, errno) => (126, errno.to_string()),
                    };
                self.exit(status, Some(escape(&format!("{program}: {cause}")).into()));
            }
        }
    }

    fn hear_client(&mut self) {
        let Some(Ok((Json(call), slots))) = self.client.map(ToClient::receive) else {
            (self.client, self.bell) = (None, None);
            if !self.exited {
                self.link.order(&JobOrder::Kill);
            }
            return;
        };
        match call {
            // A frozen command cannot act on being told to end, so it is ended.
            Call::Job(JobOrder::Signal { signal, .. })
                if !self.shared.stays_up
                    && [Signal::TERM, Signal::HUP].map(Signal::as_raw).contains(&signal)
                    && self.shared.hold.lock().awaits_person() =>
            {
                self.shared.end(Cause::Stopped);
            }
            Call::Job(order) => {
                self.take.iter_mut().for_each(|take| take.ordered(&order));
                self.link.order(&order);
            }
            // The question may have expired, or been answered elsewhere.
            Call::Answer { id, answer } => drop(self.shared.authority.answer(&id, answer)),
            Call::Takeover { resume } => {
                let reason = self.shared.hold.lock().takeover();
                if let Some(reason) = reason.filter(|_| !resume || self.shared.resume().is_err()) {
                    self.shared.end(Cause::Takeover(reason));
                }
            }
            Call::Drain => slots.rest().into_iter().take(3).for_each(drain),
            _ => {}
        }
    }

    fn exit(&mut self, status: u8, remark: Option<String>) {
        if std::mem::replace(&mut self.exited, true) {
            return;
        }
        (self.bell, self.deadline) = (None, None);
        let exit = match (self.launch.timeout.filter(|_| self.timed_out), self.shared.alarm.cause())
        {
            (Some(timeout), _) => Exit {
                status: TIMED_OUT,
                remark: Some(format!("timed out after {}", Span(timeout))),
            },
            (_, Some(cause)) if self.shared.stays_up && status == KILLED => {
                let status = match cause {
                    Cause::Limit(Limit::Time(_)) => TIMED_OUT,
                    Cause::Takeover(_) => super::finish::HELD,
                    _ => status,
                };
                Exit { status, remark: Some(escape(&cause.to_string()).into()) }
            }
            _ => Exit { status, remark },
        };
        if let Some(take) = self.take.take() {
            take.end(
                exit.status,
                self.timed_out || self.client.is_none() || self.shared.alarm.cause().is_some(),
            );
        }
        if self.shared.alarm.cause().is_none() {
            self.network.command_ended();
        }
        if self.shared.stays_up && self.shared.alarm.cause().is_none() {
            let args: Vec<_> = self.launch.argv.iter().map(|word| word.to_string_lossy()).collect();
            let (outcome, detail) =
                (Some(format!("exit {}", exit.status)), Some(serde_json::json!({ "args": args })));
            // A log that cannot be written starts a takeover by itself.
            let _ = self.shared.authority.event(septum_audit::Event {
                outcome,
                detail,
                ..septum_audit::Event::new(Kind::Exit)
            });
        }
        self.tell(Event::Exited(exit));
        if self.shared.stays_up {
            self.shared.jail.expect_command();
        }
    }

    fn tell(&self, event: Event) {
        // A client that has gone shows as the end of its channel.
        let _ = self.client.map(|client| client.send(&Json(Reply::Event(event))));
    }
}

/// Reads and drops what background processes write after their command's client has left, so that
/// a server is not killed by its own log line.
fn drain(stream: OwnedFd) {
    let _ = spawn(move || {
        let _ = rustix::fs::fcntl_setfl(&stream, rustix::fs::OFlags::empty());
        let _ = std::io::copy(&mut std::fs::File::from(stream), &mut std::io::sink());
    });
}
