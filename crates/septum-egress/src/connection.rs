//! One connection from the box: relayed, read as HTTP, or refused.

use std::io;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use septum_policy::{Allowed, Denied, Failure, Reach, Verdict, text};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::dial::{self, Dialled, Traffic};
use crate::error::Stop;
use crate::opening::Opening;
use crate::secrets::NoValue;
use crate::subject::{Leases, Subject, Target};
use crate::tape::Tape;
use crate::{http, relay};

/// How long a client may be silent before the server is given the chance to speak first.
const GRACE: Duration = Duration::from_millis(150);

/// How long a client may take to show what it speaks, where that has to be known.
const PATIENCE: Duration = Duration::from_secs(5);
const WEB_PATIENCE: Duration = Duration::from_secs(300);

pub struct Connection {
    pub subject: Arc<Subject>,
    pub target: Target,
    pub leases: Leases,
    /// Once set, every HTTP request is answered with it.
    pub denied: OnceLock<Denied>,
    /// The answer to the `connect` request, which is made at most once.
    allowed: OnceLock<Allowed>,
    /// Dialled while the client was silent.
    spare: Mutex<Option<Dialled>>,
}

pub async fn serve(
    subject: Arc<Subject>,
    client: TcpStream,
    target: Target,
    denied: Option<Denied>,
) {
    let (leases, allowed, spare) = Default::default();
    let denied = denied.map_or_else(OnceLock::new, OnceLock::from);
    let connection = Arc::new(Connection { subject, target, leases, denied, allowed, spare });
    // By reference, or the task would have room for it twice.
    let route = pin!(connection.route(client));
    connection.subject.while_allowed(&connection.leases, route).await;
}

impl Connection {
    pub async fn dial(&self, allowed: &Allowed, traffic: Traffic) -> Result<Dialled, Stop> {
        let spare = self.spare.lock().take();
        let direct = || traffic == Traffic::Other || !self.may_be_proxied();
        match spare.filter(|spare| direct() && (allowed.exact() || !spare.private)) {
            Some(spare) => Ok(spare),
            None => dial::dial(&self.subject, &self.target, allowed, traffic).await,
        }
    }

    /// Puts on record why the server gave no answer, which a client often does not show.
    pub fn noted(&self, stop: Stop) -> Stop {
        if let Stop::Failed(error) = &stop {
            // A cause may quote the server.
            let scrubber = self.subject.run.secrets.scrubber();
            let scrub = |said: &str| text::decode(&scrubber.whole(said.as_bytes())).into_owned();
            let secret = error.get_ref().and_then(|inner| inner.downcast_ref::<NoValue>());
            self.subject.policy.note_failure(Failure {
                resource: self.target.to_string(),
                cause: scrub(&text::with_causes(error)),
                aside: secret.and_then(|secret| secret.said.as_deref()).map(scrub),
            });
        }
        stop
    }

    async fn route(self: &Arc<Self>, client: TcpStream) -> Result<(), Stop> {
        let inspect = self.must_inspect();
        match self.opening(&client, inspect).await? {
            Opening::Http => self.http(client, false).await,
            Opening::Tls(name) => self.tls(client, name, inspect).await,
            Opening::Other => {
                let server = self.open(Traffic::Other).await.map_err(|stop| self.noted(stop))?;
                Ok(relay::splice(client, server.stream).await?)
            }
            Opening::Silent => Ok(()),
            _ => {
                Err(self.refuse("the first bytes are neither clear TLS, HTTP nor another protocol"))
            }
        }
    }

    fn must_inspect(&self) -> bool {
        let (run, Target { host, port }) = (&self.subject.run, &self.target);
        !matches!(self.subject.policy.reach(host, *port), Reach::Closed | Reach::Whole)
            || run.secrets.binds(&self.target)
            || !matches!(run.tape, Tape::Off)
    }

    fn may_be_proxied(&self) -> bool {
        self.subject.run.outside.proxies().may_serve(&self.target.host)
    }

    /// Waits until one side has shown what the connection carries.
    async fn opening(&self, client: &TcpStream, inspect: bool) -> Result<Opening, Stop> {
        let mut opening = Opening::Silent;
        if self.target.is_web() {
            let _ = timeout(WEB_PATIENCE, opening.watch(client)).await;
            return Ok(opening);
        }
        let greets = self.subject.greeters.lock().contains(&self.target);
        let waited = timeout(if greets { Duration::ZERO } else { GRACE }, opening.watch(client));
        let closed = waited.await.is_ok();
        if opening.is_settled() {
            return Ok(opening);
        }
        let may_relay = self.denied.get().is_none()
            && !self.subject.run.replays()
            && self.subject.policy.preview(&self.target.connect()) != Verdict::Deny;
        if opening == Opening::Silent && may_relay {
            if closed || self.server_speaks_first(client).await? {
                return Ok(Opening::Other);
            }
            let _ = timeout(GRACE, opening.watch(client)).await;
        }
        if opening != Opening::Unclear || inspect {
            let patience = if self.denied.get().is_some() { GRACE * 2 } else { PATIENCE };
            let _ = timeout(patience, opening.watch(client)).await;
        }
        Ok(match opening {
            Opening::Unclear if !inspect => Opening::Other,
            // Asking for a relay puts the denial on record.
            Opening::Silent if !may_relay && !closed => {
                return self.open(Traffic::Other).await.map(|_| Opening::Silent);
            }
            opening => opening,
        })
    }

    /// Dials, and waits for either side. No HTTP or TLS server greets, so one that does is relayed.
    async fn server_speaks_first(&self, client: &TcpStream) -> Result<bool, Stop> {
        let server = match self.open(Traffic::Other).await {
            Ok(server) => server,
            // It may yet turn out to be a slow client of a server that only the proxy can reach.
            Err(Stop::Failed(_)) if self.may_be_proxied() => return Ok(false),
            Err(stop) => return Err(self.noted(stop)),
        };
        let (mut theirs, mut ours) = ([0], [0]);
        let greeted = tokio::select! {
            biased;
            length = client.peek(&mut ours) => length? == 0,
            length = server.stream.peek(&mut theirs) => {
                // A web server that tires of a silent client hangs up, or says so in HTTP or TLS.
                if length? == 0 || (matches!(theirs, [b'H' | 0x15]) && self.must_inspect()) {
                    return Err(io::Error::from(io::ErrorKind::ConnectionAborted).into());
                }
                let mut greeters = self.subject.greeters.lock();
                if greeters.len() < 256 {
                    greeters.insert(self.target.clone());
                }
                true
            }
        };
        *self.spare.lock() = Some(server);
        Ok(greeted)
    }

    async fn tls(
        self: &Arc<Self>,
        client: TcpStream,
        name: Option<String>,
        inspect: bool,
    ) -> Result<(), Stop> {
        let target = &self.target;
        match name {
            Some(name) if !name.parse().is_ok_and(|name| target.is_called(&name)) => {
                return Err(self.refuse(format!("the TLS hello names another host, {name}")));
            }
            // Database clients often send no name, and ask for no other host by that.
            None if target.is_web() && target.host.ip().is_none() && !target.host.is_local() => {
                return Err(self.refuse("the TLS hello names no host"));
            }
            _ => {}
        }
        if !inspect {
            match self.open(Traffic::Tls).await {
                Ok(server) => return Ok(relay::splice(client, server.stream).await?),
                Err(Stop::Denied(denied)) => drop(self.denied.set(denied)),
                Err(failed) => return Err(self.noted(failed)),
            }
        }
        let Some(authority) = self.subject.run.authority.get() else {
            return Err(self.refuse(
                "this run began without network rules, so it cannot apply a rule inside TLS",
            ));
        };
        let handshake = async {
            let mut client = authority.terminate(client, &target.host).await?;
            client.get_mut().1.set_buffer_limit(Some(http::tls_buffer(self.subject.is_crowded())));
            io::Result::Ok(self.http(client, true))
        };
        match Box::pin(handshake).await {
            Ok(requests) => requests.await,
            Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(self.refuse(format!(
                "policy has to see inside TLS, and the client would not have it: {error}"
            ))),
            Err(error) => Err(error.into()),
        }
    }

    fn http(
        self: &Arc<Self>,
        client: impl http::Stream,
        tls: bool,
    ) -> BoxFuture<'_, Result<(), Stop>> {
        Box::pin(http::serve(self, http::Peer::new(client, self.subject.is_crowded()), tls))
    }

    /// A connection whose bytes nobody will look at.
    async fn open(&self, traffic: Traffic) -> Result<Dialled, Stop> {
        if let Some(denied) = self.denied.get() {
            return Err(denied.clone().into());
        }
        let allowed = match self.allowed.get() {
            Some(allowed) => allowed,
            None => {
                let allowed = self.subject.authorize(self.target.connect(), &self.leases).await?;
                self.allowed.get_or_init(|| allowed)
            }
        };
        self.dial(allowed, traffic).await
    }

    /// One connection leaves one denial on record.
    fn refuse(&self, rule: impl Into<String>) -> Stop {
        self.denied.get_or_init(|| self.subject.refuse(&self.target.connect(), rule)).clone().into()
    }
}
