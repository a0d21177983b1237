//! Connections served with a fake dialler: whatever address is asked for, only a listener on
//! loopback is ever reached.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::SystemTime;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use septum_policy::{
    Allowed, Authorize, Decision, Denied, HostName, Lease, Objections, Policy, Reach, Request,
    Standing, Verdict,
};
use tokio::net::{TcpListener, TcpStream};

use crate::subject::{Subject, Target};
use crate::tape::Tape;
use crate::{Dialler, Egress, Settings, connection};

/// Answers with the addresses that a name spells: `10-0-0-1_8-8-8-8.test`.
pub struct FakeDialler {
    server: SocketAddr,
    pub looked_up: Mutex<Vec<String>>,
    pub dialled: Mutex<Vec<String>>,
}

pub const TOKEN: &str = "a-fake-token-for-this-test";
pub const OWN_ADDRESS: &str = "93.184.0.1";

impl Dialler for FakeDialler {
    fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        self.looked_up.lock().push(name.into());
        let spelled = name.split('.').next().unwrap().replace('-', ".");
        spelled.split('_').map(|address| address.parse().map_err(io::Error::other)).collect()
    }

    fn is_own(&self, address: IpAddr) -> bool {
        address.to_string() == OWN_ADDRESS
    }

    fn listens_locally(&self, _: u16) -> bool {
        false
    }

    fn dial(&self, to: SocketAddr) -> BoxFuture<'static, io::Result<TcpStream>> {
        self.dialled.lock().push(to.to_string());
        Box::pin(TcpStream::connect(self.server))
    }
}

/// The real `decide`, without a log.
pub struct Judge(Policy, Vec<Lease>);

impl Judge {
    pub fn new(policy: Policy) -> Self {
        let leases = policy.leases();
        Self(policy, leases)
    }

    fn standing(&self) -> Standing<'_> {
        let subject = septum_policy::Subject::RUN;
        Standing { policy: &self.0, leases: &self.1, subject, now: SystemTime::now() }
    }

    fn decide(&self, request: &Request) -> Decision {
        septum_policy::decide(self.standing(), request, &Objections::default())
    }
}

impl Authorize for Judge {
    fn authorize(&self, request: &Request) -> Result<Allowed, Denied> {
        match self.decide(request) {
            Decision::Allow { lease } => {
                Ok(Allowed::recorded(lease.to_string()).with_exact(self.1[lease].is_exact()))
            }
            Decision::Ask { rule, .. } => Err(Denied::because(rule)),
            Decision::Deny(denied) => Err(denied),
        }
    }

    fn authorize_all(&self, requests: &[Request]) -> Vec<Result<Allowed, Denied>> {
        requests.iter().map(|request| self.authorize(request)).collect()
    }

    fn preview(&self, request: &Request) -> Verdict {
        self.decide(request).verdict()
    }

    fn still_allowed(&self, _: &Allowed) -> bool {
        true
    }

    fn reach(&self, host: &HostName, port: u16) -> Reach {
        septum_policy::reach(self.standing(), host, port)
    }

    fn refuse(&self, _: &Request, denied: Denied) -> Denied {
        denied
    }

    fn note_failure(&self, _: septum_policy::Failure) {}
}

pub struct Rig {
    pub subject: Arc<Subject>,
    #[cfg_attr(not(test), expect(dead_code))]
    pub dialler: Arc<FakeDialler>,
    pub server: TcpListener,
}

impl Rig {
    pub async fn new(policy: &str, tape: Tape) -> Self {
        let policy = Policy::from_toml(policy).unwrap();
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (looked_up, dialled) = Default::default();
        let dialler =
            Arc::new(FakeDialler { server: server.local_addr().unwrap(), looked_up, dialled });
        let directory = tempfile::tempdir().unwrap();
        let settings = Settings {
            directory: directory.path(),
            expect_grants: false,
            tape,
            host_env: Arc::new(|name| (name == "TOKEN").then(|| TOKEN.into())),
            dialler: dialler.clone(),
        };
        let (egress, _) = Egress::new(&policy, settings).unwrap();
        egress.make_authority().unwrap();
        let no_sockets = |_, _| Err(io::ErrorKind::Unsupported.into());
        let subject = Subject::new(egress.0, Arc::new(Judge::new(policy)), no_sockets, drop);
        Self { subject: Arc::new(subject), dialler, server }
    }

    /// The workload's end of a connection to port 80 of `host`.
    pub async fn connect(&self, host: &str) -> TcpStream {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let workload = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let target = Target { host: host.parse().unwrap(), port: 80 };
        let (client, _) = listener.accept().await.unwrap();
        tokio::spawn(connection::serve(self.subject.clone(), client, target, None));
        workload
    }
}
