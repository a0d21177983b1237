//! Looks a name up once, judges the addresses, and dials exactly those.

mod closed;
mod proxy;
mod system;

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use septum_policy::{Allowed, Denied, HostName};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio::time::timeout;

pub use closed::{close_to_boxes, is_closed};
pub use proxy::{Proxies, Proxy};
pub use system::SystemDialler;

use crate::address::{Zone, zone};
use crate::egress::HostEnv;
use crate::error::Stop;
use crate::subject::{Subject, Target};
use crate::tls;

/// All that egress asks of the host's network.
pub trait Dialler: Send + Sync {
    /// The addresses of a name, best first. May block.
    fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>>;

    /// Whether one of the host's interfaces has this address.
    fn is_own(&self, address: IpAddr) -> bool;

    /// Whether anything listens on this TCP port of the host's localhost. Sends it nothing.
    fn listens_locally(&self, port: u16) -> bool;

    fn dial(&self, to: SocketAddr) -> BoxFuture<'static, io::Result<TcpStream>>;
}

/// What the connection will carry, which decides whether a company proxy is used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Traffic {
    Tls,
    Http,
    Other,
}

/// A connection to a target.
pub struct Dialled {
    pub stream: TcpStream,
    /// Only a rule that names the host exactly may use it.
    pub private: bool,
    /// It ends at this proxy, which wants whole URLs.
    pub proxy: Option<Proxy>,
}

/// The host's side of the network, loaded piece by piece as it is needed.
pub(crate) struct Outside {
    pub dialler: Arc<dyn Dialler>,
    pub host_env: HostEnv,
    lookups: Mutex<HashMap<HostName, (Instant, Lookup)>>,
    proxies: OnceLock<Proxies>,
    verifier: OnceLock<tls::Verifier>,
}

/// Shared by all who ask while it is under way.
type Lookup = Arc<OnceCell<Found>>;
type Found = Result<Vec<(IpAddr, Zone)>, String>;

const REMEMBER_FOUND: Duration = Duration::from_secs(30);
const REMEMBER_FAILED: Duration = Duration::from_secs(1);
const NEXT_ADDRESS_AFTER: Duration = Duration::from_millis(250);
const GIVE_UP_AFTER: Duration = Duration::from_secs(30);

impl Outside {
    pub fn new(dialler: Arc<dyn Dialler>, host_env: HostEnv) -> Self {
        let (lookups, proxies, verifier) = Default::default();
        Self { dialler, host_env, lookups, proxies, verifier }
    }

    pub fn verifier(&self) -> &tls::Verifier {
        self.verifier.get_or_init(|| tls::Verifier::new(&self.host_env))
    }

    /// False only if a connection to this name is sure to fail.
    pub async fn may_exist(&self, host: &HostName) -> bool {
        self.proxies().may_serve(host) || self.look_up(host).await.is_ok()
    }

    pub fn proxies(&self) -> &Proxies {
        self.proxies.get_or_init(|| Proxies::new(&self.host_env))
    }

    async fn look_up(&self, host: &HostName) -> Found {
        let lookup = {
            let mut lookups = self.lookups.lock();
            lookups.retain(|_, (since, lookup)| match lookup.get() {
                Some(Err(_)) => since.elapsed() < REMEMBER_FAILED,
                _ => since.elapsed() < REMEMBER_FOUND,
            });
            lookups
                .entry(host.clone())
                .or_insert_with(|| (Instant::now(), Arc::default()))
                .1
                .clone()
        };
        let (dialler, host) = (self.dialler.clone(), host.clone());
        let find = move || {
            let addresses = match host.ip() {
                Some(address) => vec![address],
                None => dialler
                    .resolve(host.as_str())
                    .map_err(|error| format!("cannot look up {host}: {error}"))?,
            };
            let zoned = |address| match zone(address) {
                Zone::Public if dialler.is_own(address) => (address, Zone::Private),
                zone => (address, zone),
            };
            Ok(addresses.into_iter().map(zoned).collect())
        };
        let find = async || {
            tokio::task::spawn_blocking(find).await.unwrap_or_else(|error| Err(error.to_string()))
        };
        lookup.get_or_init(find).await.clone()
    }

    /// Tries each address in turn without waiting long for one that is silent.
    async fn first_to_answer(&self, addresses: &[IpAddr], port: u16) -> io::Result<TcpStream> {
        let mut waiting = addresses.iter().map(|&ip| self.dialler.dial((ip, port).into()));
        let mut trying = FuturesUnordered::new();
        let mut failure = io::Error::from(io::ErrorKind::AddrNotAvailable);
        loop {
            trying.extend(waiting.next());
            let patience = if waiting.len() > 0 { NEXT_ADDRESS_AFTER } else { GIVE_UP_AFTER };
            match timeout(patience, trying.next()).await {
                Ok(Some(Ok(stream))) => return Ok(stream),
                Ok(Some(Err(error))) => failure = error,
                Ok(None) => return Err(failure),
                Err(elapsed) if waiting.len() == 0 => return Err(elapsed.into()),
                Err(_) => {}
            }
        }
    }
}

/// The one place where a connection to the outside is made.
pub(crate) async fn dial(
    subject: &Subject,
    target: &Target,
    allowed: &Allowed,
    traffic: Traffic,
) -> Result<Dialled, Stop> {
    let (outside, Target { host, port }) = (&subject.run.outside, target);
    if subject.run.replays() {
        return Err(subject
            .refuse(&target.connect(), "a replay answers only recorded HTTP")
            .into());
    }
    let direct = async |addresses: &[IpAddr], private| {
        let stream = outside.first_to_answer(addresses, *port).await?;
        if is_closed(stream.peer_addr()?) {
            let rule = "this port is Septum's dashboard, which no box may reach";
            return Err(subject.refuse(&target.connect(), rule).into());
        }
        Ok(Dialled { stream, private, proxy: None })
    };
    if let Some(&pinned) = subject.run.policy.network.resolve.get(host) {
        return direct(&[pinned], false).await;
    }
    if host.is_local() && allowed.exact() {
        let loopback = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        return direct(&host.ip().map_or(loopback.to_vec(), |ip| vec![ip]), true).await;
    }

    let judge = |found: &[_]| {
        judge(target, found, allowed)
            .map_err(|denied| subject.refuse_with(&target.connect(), denied))
    };
    let Some(proxy) = outside.proxies().choose(host, traffic)? else {
        let (addresses, private) = judge(&outside.look_up(host).await.map_err(io::Error::other)?)?;
        return direct(&addresses, private).await;
    };
    // The proxy does its own lookup, and behind one the host often cannot do any.
    let private = match timeout(Duration::from_secs(1), outside.look_up(host)).await {
        Ok(Ok(found)) => judge(&found)?.1,
        _ => false,
    };
    let found = outside.look_up(&proxy.at.host).await.map_err(io::Error::other)?;
    let addresses: Vec<_> = found.iter().map(|(address, _)| *address).collect();
    let stream = outside.first_to_answer(&addresses, proxy.at.port).await?;
    Ok(match traffic {
        Traffic::Http => Dialled { stream, private, proxy: Some(proxy) },
        _ => Dialled { stream: proxy.tunnel(stream, target).await?, private, proxy: None },
    })
}

/// The addresses that may be dialled, and whether any of them is not public.
fn judge(
    target: &Target,
    found: &[(IpAddr, Zone)],
    allowed: &Allowed,
) -> Result<(Vec<IpAddr>, bool), Denied> {
    let host = &target.host;
    let nearest = match (allowed.exact(), host.ip()) {
        (false, _) => Zone::Public,
        (true, None) => Zone::Private,
        // A rule that spells out an address is its own pin.
        (true, Some(_)) => Zone::Local,
    };
    let (passed, zones): (Vec<_>, Vec<_>) =
        found.iter().copied().filter(|(_, zone)| *zone <= nearest).unzip();
    let Some(&(address, zone)) = found.first().filter(|_| passed.is_empty()) else {
        return Ok((passed, zones.iter().any(|zone| *zone != Zone::Public)));
    };
    let (rule, remedy) = match zone {
        // No line is offered that would open a metadata service.
        Zone::Local => (
            format!("{address} is a local address, and no pin opens it for {host}"),
            (address.is_loopback()).then(|| format!("network.resolve.\"{host}\" = \"{address}\"")),
        ),
        _ => (
            format!("{address} is not on the public internet, so no wildcard opens {host}"),
            Some(format!("network.allow = [\"{target}\"]")),
        ),
    };
    Err(Denied { remedy, ..Denied::because(rule) })
}
