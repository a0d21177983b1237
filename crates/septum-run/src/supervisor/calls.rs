//! Answers the system calls that one command's filter sends to the supervisor.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::io::Errno;
use septum_audit::{Decision, Event, Kind};
use septum_jail::{Call, Exec, Listener, Notice};
use septum_policy::{Authorize, Denied, Request, Verdict};
use serde_json::json;

use super::command::Link;
use super::{Cause, Shared, spawn};
use crate::authority::{Asker, Begun, Waiting};
use crate::network::{Answer, Attached};

/// A shell that is refused `/usr/bin/x` tries `/bin/x` next. The person is not asked again.
const SAME_ATTEMPT: Duration = Duration::from_millis(250);
/// A workload can make up any number of call numbers.
const DISTINCT_REFUSALS: usize = 512;

#[derive(Clone)]
pub(super) struct Watcher {
    shared: Arc<Shared>,
    link: Arc<Link>,
    asker: Arc<Asker>,
    network: Arc<Attached>,
    last_denied: Arc<Mutex<Option<(i32, Exec, Instant)>>>,
}

impl Watcher {
    pub(super) fn new(
        shared: Arc<Shared>,
        link: Arc<Link>,
        asker: Arc<Asker>,
        network: Arc<Attached>,
    ) -> Self {
        Self { shared, link, asker, network, last_denied: Arc::default() }
    }

    pub(super) fn run(&self, listener: &Listener) {
        if let Err(error) = self.serve(listener) {
            self.shared
                .end(Cause::Fault(format!("cannot follow the command's system calls: {error}")));
        }
    }

    fn serve(&self, listener: &Listener) -> std::io::Result<()> {
        let mut is_first = true;
        while let Some(ready) = listener.wait(self.network.sleeping())? {
            if ready.other {
                self.network.wake();
            }
            let Some(notice) = ready.notice else { continue };
            if std::mem::take(&mut is_first) {
                self.answer(notice);
                // While the first program loads, nothing waits for this thread.
                self.shared.tidy();
                listener.take_turns();
            } else {
                // The workload's calls could keep the thread busy that would start it later.
                self.shared.start_monitor();
                self.answer(notice);
            }
        }
        Ok(())
    }

    fn answer(&self, notice: Notice) {
        match notice.call() {
            Err(errno) => notice.finish(Err(errno)),
            Ok(Call::Exec(exec)) => self.exec(exec, notice),
            Ok(Call::Rename { rename, moves_directory: true }) => self.link.rename(rename, notice),
            Ok(Call::Rename { rename, .. }) => {
                match self.shared.with_live(|live| live.rename(&*self.shared, &rename, &notice)) {
                    Some(Some(result)) => notice.finish(result),
                    _ => notice.proceed(),
                }
            }
            Ok(Call::Connect(to)) if self.network.wants(to) => {
                match notice.socket().map(|socket| self.network.on_connect(to, socket)) {
                    Ok(Answer::Continue) => notice.proceed(),
                    Ok(Answer::Done(result)) => notice.finish(result),
                    Err(errno) => notice.finish(Err(errno)),
                }
            }
            Ok(Call::Connect(_) | Call::Plain) => notice.proceed(),
            Ok(Call::Refused { name, errno, tripwire }) => {
                self.record_refusal(&name, errno);
                if tripwire {
                    self.shared.take_over(&format!(
                        "the workload called {name}, which no development tool does"
                    ));
                }
                notice.finish(Err(errno));
            }
        }
    }

    fn exec(&self, exec: Exec, notice: Notice) {
        self.shared.with_live(|live| live.before_exec(&*self.shared, &exec));
        let repeats = |(thread, denied, when): &(i32, Exec, Instant)| {
            *thread == notice.thread() && *denied == exec && when.elapsed() < SAME_ATTEMPT
        };
        if self.last_denied.lock().take_if(|last| repeats(last)).is_some() {
            return notice.finish(Err(Errno::ACCESS));
        }
        match self.asker.begin(&self.request(&exec, &notice.resolver(), &notice.locator())) {
            Begun::Answered(Ok(_)) => self.admit(&exec, notice, false),
            Begun::Answered(Err(denied)) => self.deny(denied, notice),
            Begun::Asked(waiting) => {
                let watcher = self.clone();
                // Where no thread can be had, dropping the notice refuses the call.
                let _ = spawn(move || watcher.await_answer(waiting, exec, notice));
            }
        }
    }

    /// The question is withdrawn if its process dies.
    fn await_answer(&self, waiting: Waiting, exec: Exec, notice: Notice) {
        while !waiting.is_settled_within(SAME_ATTEMPT) {
            if !notice.is_waiting() {
                return;
            }
        }
        match waiting.wait() {
            Ok(_) => self.admit(&exec, notice, true),
            Err(denied) => {
                *self.last_denied.lock() = Some((notice.thread(), exec, Instant::now()));
                self.deny(denied, notice);
            }
        }
    }

    /// Under command rules, what the kernel really loads is decided too, where it differs.
    fn admit(&self, asked: &Exec, notice: Notice, approved: bool) {
        self.shared.note_absent_files(asked, &notice.resolver(), &*self.asker);
        if !self.shared.authority.policy().judges_commands() {
            return notice.proceed();
        }
        let (resolve, locate) = (notice.resolver(), notice.locator());
        let accept = |loaded: &Exec| {
            if loaded == asked {
                return true;
            }
            // A script's interpreter, running just what the person has approved.
            let request = self.request(loaded, &resolve, &locate);
            let same_script = request.details.path.as_deref() == asked.program.to_str()
                && loaded.argv.ends_with(asked.argv.get(1..).unwrap_or_default());
            (approved && same_script && self.asker.preview(&request) != Verdict::Deny)
                || self.asker.authorize(&request).is_ok()
        };
        if let Some(untraceable) = notice.proceed_and_inspect(accept) {
            let rule =
                Some("a debugger holds this process, so only its request could be judged".into());
            let resource = Some(asked.program.to_string_lossy().into());
            if self
                .shared
                .authority
                .event(Event { resource, rule, ..Event::new(Kind::Notice) })
                .is_ok()
            {
                untraceable.proceed();
            }
        }
    }

    fn deny(&self, denied: Denied, notice: Notice) {
        *self.link.denial.lock() = Some(denied);
        notice.finish(Err(Errno::ACCESS));
    }

    fn request(
        &self,
        exec: &Exec,
        resolve: &impl Fn(&Path) -> Option<PathBuf>,
        locate: &impl Fn(&Path) -> Option<OwnedFd>,
    ) -> Request {
        let argv: Vec<String> =
            exec.argv.iter().map(|word| word.to_string_lossy().into()).collect();
        let original = self.shared.original_of(&exec.program, locate);
        let program = original.as_ref().unwrap_or(&exec.program).to_string_lossy();
        let judged = self.shared.authority.policy().judges_commands();
        let script = judged.then(|| septum_policy::script_position(&program, &argv)).flatten();
        let mut request = Request::exec(program, argv);
        let script = script.and_then(|position| resolve(&exec.cwd.join(exec.argv.get(position)?)));
        request.details.path = script.map(|path| path.to_string_lossy().into());
        request.details.cwd = Some(exec.cwd.to_string_lossy().into());
        request
    }

    /// Each call is recorded the first time, and again whenever its count has doubled.
    fn record_refusal(&self, name: &str, errno: Errno) {
        let count = {
            let mut refusals = self.shared.refusals.lock();
            let known = refusals.len() < DISTINCT_REFUSALS || refusals.contains_key(name);
            let count = refusals.entry(if known { name } else { "others" }.to_owned()).or_default();
            *count += 1;
            *count
        };
        if count.is_power_of_two() {
            let _ = self.shared.authority.event(Event {
                resource: Some(name.into()),
                decision: Some(Decision::Deny),
                outcome: Some("refused".into()),
                rule: Some("not on the box's list of system calls".into()),
                detail: Some(json!({ "errno": errno.raw_os_error(), "count": count })),
                ..Event::new(Kind::Syscall)
            });
        }
    }
}
