//! The way of every call, whichever tool it is for: decide, act, judge the result, record.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rmcp::model::Tool;
use septum_policy::text::escape;
use septum_policy::{Authorize, Capability, Denied, Request};
use septum_run::Run;
use septum_run::authority::{Asker, Begun};
use septum_run::record::{CallResult, View};
use septum_run::store::State;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::Error;
use crate::history::History;
use crate::reply::{Denial, Failure, Reply};
use crate::tools::{self, Committed, Petitions};
use crate::wrap::{Link, Wrapped};

/// How often a call that waits looks whether it is still wanted.
pub const TICK: Duration = Duration::from_millis(25);

/// The tools of one run, for any number of threads.
pub struct Session {
    pub(crate) run: Run,
    pub(crate) asker: Arc<Asker>,
    pub(crate) view: View,
    pub(crate) history: History,
    pub(crate) petitions: Petitions,
    pub(crate) committed: Committed,
    wrapped: Option<Wrapped>,
}

/// Its arguments are the model's word, and decide nothing about who is asking.
pub struct Call {
    pub name: String,
    pub arguments: Map<String, Value>,
    pub cancelled: Arc<AtomicBool>,
}

/// How a call may overlap with others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// It is over sooner than another thread could be woken.
    Instant,
    /// It reads, after the writes that came before it.
    Look,
    /// It writes, and nothing else goes on meanwhile.
    Change,
    /// It may write and take long, so reads go on meanwhile.
    Command,
    /// It has nothing to do with other calls.
    Apart,
}

impl Session {
    /// Offers Septum's tools on `run`, or else those of the server that `wrap` starts in its box.
    /// On an error the run comes back, to be finished.
    pub fn new(run: Run, wrap: Option<&[String]>) -> Result<Self, Box<(Run, Error)>> {
        let open = || {
            if wrap.is_none() {
                tools::check_names(run.policy())?;
            }
            run.recording().map(|recording| recording.serve_tools(wrap)).transpose()?;
            let view = View::new(run.box_root(), run.project())?;
            Ok((view, wrap.map(|argv| Wrapped::start(&run, argv)).transpose()?))
        };
        match open() {
            Ok((view, wrapped)) => {
                let (asker, (history, petitions, committed)) =
                    (run.authority().run(), Default::default());
                Ok(Self { run, asker, view, history, petitions, committed, wrapped })
            }
            Err(error) => Err(Box::new((run, error))),
        }
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    /// Makes a recorded call again.
    pub fn repeat(
        &self,
        tool: &str,
        arguments: &Map<String, Value>,
        cancelled: Arc<AtomicBool>,
    ) -> CallResult {
        let call = Call { name: tool.into(), arguments: arguments.clone(), cancelled };
        self.call(&call).for_replay(call.is_cancelled())
    }

    /// Gives the run back to be finished. A wrapped server first gets the chance to save its work.
    pub fn close(self) -> Run {
        self.wrapped.iter().for_each(Wrapped::close);
        self.run.recording().inspect(|recording| recording.stop_serving());
        self.run
    }

    /// What the model should know from the start.
    pub(crate) fn briefing(&self) -> String {
        if self.wrapped.is_some() { String::new() } else { tools::briefing(self) }
    }

    pub(crate) fn list(&self) -> Result<Vec<Tool>, Failure> {
        let mut all = match &self.wrapped {
            Some(wrapped) => wrapped.list()?,
            None => tools::list(self),
        };
        let mut leases = self.run.authority().leases();
        leases.retain(|lease| lease.capability == Capability::ToolCall && lease.state == "live");
        let leased = |name: &str| leases.iter().any(|lease| lease.resource == name);
        all.retain(|tool| self.run.policy().mcp.offers(&tool.name) || leased(&tool.name));
        Ok(all.into_iter().map(tools::labelled).collect())
    }

    pub(crate) fn pace(&self, call: &Call) -> Pace {
        if self.wrapped.is_some() { Pace::Apart } else { tools::pace(self, call) }
    }

    pub(crate) fn call(&self, call: &Call) -> Arc<Reply> {
        let take = self.run.recording().map(|it| it.call(&call.name, &call.arguments));
        let can_ask = self.wrapped.is_none() && self.run.policy().mcp.offers("request_access");
        let reply =
            Arc::new(self.attempt(call).unwrap_or_else(|failure| failure.into_reply(can_ask)));
        if let Some(take) = take {
            take.end(reply.for_replay(call.is_cancelled()));
        }
        if self.wrapped.is_none() {
            self.history.add(call, &reply);
        }
        reply
    }

    /// Decides and records. If a person is asked, waits for as long as the call is wanted.
    pub(crate) fn authorize(&self, call: &Call, request: &Request) -> Result<(), Failure> {
        let answer = match self.asker.begin(request) {
            Begun::Answered(answer) => answer,
            Begun::Asked(waiting) => {
                while !waiting.is_settled_within(TICK) {
                    if call.is_cancelled() {
                        drop(waiting);
                        return Err(
                            self.refuse(request, "the call was cancelled before anyone answered")
                        );
                    }
                }
                waiting.wait()
            }
        };
        answer.map(drop).map_err(|denied| Failure::Denied(Denial::of(request, denied)))
    }

    /// Records a denial that no lease would lift.
    pub(crate) fn refuse(&self, request: &Request, rule: impl Into<String>) -> Failure {
        Failure::Refused(Denial::of(request, self.asker.refuse(request, Denied::because(rule))))
    }

    pub(crate) fn has_rego(&self) -> bool {
        !self.run.policy().rules.programs.is_empty()
    }

    /// A wrapped server's, on which the client is then served too.
    pub(crate) fn runtime(&self) -> Option<Arc<tokio::runtime::Runtime>> {
        self.wrapped.as_ref().map(|wrapped| wrapped.runtime.clone())
    }

    /// The wrapped server, where [`Self::admit`] and [`Self::judge`] are all that a call needs
    /// besides, and neither can wait for Rego or a person.
    pub(crate) fn direct_link(&self) -> Option<Link> {
        let is_plain = !self.has_rego() && self.run.recording().is_none();
        self.wrapped.as_ref().filter(|_| is_plain).map(|wrapped| wrapped.link.clone())
    }

    fn attempt(&self, call: &Call) -> Result<Reply, Failure> {
        let request = self.admit(call)?;
        let reply = match &self.wrapped {
            Some(wrapped) => wrapped.call(call),
            None => tools::call(self, call),
        };
        self.judge(call, request, reply)
    }

    /// Has a call decided, and gives its request.
    pub(crate) fn admit(&self, call: &Call) -> Result<Request, Failure> {
        let mut request = call.request(Capability::ToolCall, &call.name, "call");
        request.details.args = Some(call.arguments.clone().into());
        if self.run.dir().state() == State::Paused {
            return Err(self.refuse(&request, "a person has paused the run"));
        }
        if self.wrapped.is_none() && !tools::exists(self, &call.name) {
            return Err(self.refuse(&request, "there is no such tool"));
        }
        if self.wrapped.is_none() && self.has_rego() {
            tools::foresee(self, call, &mut request.details);
        }
        self.authorize(call, &request)?;
        call.go_on().map(|()| request)
    }

    /// Has the result of an admitted call decided.
    pub(crate) fn judge(
        &self,
        call: &Call,
        mut request: Request,
        reply: Result<Reply, Failure>,
    ) -> Result<Reply, Failure> {
        // An error can quote content too, so the rules see it like any result.
        let reply = match reply {
            Err(Failure::Error(message)) => Failure::Error(message).into_reply(false),
            reply => reply?,
        };
        if self.has_rego() || reply.exit_code().is_some() {
            request.operation = "result".into();
            let details = &mut request.details;
            (details.exit_code, details.stdout) =
                (reply.exit_code(), self.has_rego().then(|| reply.all_text()));
            (details.files_read, details.files_written) =
                (reply.files_read.clone(), reply.files_written.clone());
            self.authorize(call, &request).map_err(Failure::withheld)?;
        }
        Ok(reply)
    }
}

impl Call {
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    pub fn go_on(&self) -> Result<(), Failure> {
        if self.is_cancelled() { Err(Failure::new("the call was cancelled")) } else { Ok(()) }
    }

    /// Arguments that `T` does not name are passed over.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        serde_path_to_error::deserialize(&self.arguments).map_err(|error| {
            let problem =
                escape(&septum_policy::text::shorten(&error.to_string(), 300)).into_owned();
            Failure::new(format!("bad arguments for {}: {problem}", self.name))
        })
    }

    /// A request that is made in the course of this call.
    pub fn request(&self, capability: Capability, resource: &str, operation: &str) -> Request {
        let mut request = Request::new(capability, resource, operation);
        request.details.tool = Some(self.name.clone());
        request
    }
}
