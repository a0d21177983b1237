//! Secrets that the box knows only by a stand-in.

mod headers;
mod scrub;
mod source;

use std::io;
use std::time::Instant;

use parking_lot::Mutex;
use septum_policy::{Policy, Secret, SecretSource};

pub use headers::{Credential, credentials, query_key};
pub use scrub::Scrubber;

use crate::Error;
use crate::egress::HostEnv;
use crate::subject::Target;
use crate::tape::Tape;

const PREFIX: &str = "septum_";

/// A stand-in is as long as its secret where it can be, so that responses keep their length.
const SHORTEST: usize = 24;
const USUAL: usize = 40;

/// A server may still echo a value that has been replaced.
const REMEMBERED_VALUES: usize = 16;

pub struct Secrets(Vec<Bound>);

/// One secret and its stand-in. It has no `Debug`, so that it cannot be printed.
pub struct Bound {
    pub name: String,
    pub stand_in: String,
    secret: Secret,
    /// The newest is last.
    values: Mutex<Vec<String>>,
    /// When the command last ran. Held while it runs.
    fetched: tokio::sync::Mutex<Option<Instant>>,
}

/// Why a secret's command gave no value.
#[derive(Debug, thiserror::Error)]
#[error("secret {name}: {reason}")]
pub struct NoValue {
    name: String,
    reason: String,
    /// The last line of its standard error, which may hold anything and is no part of the message.
    pub said: Option<String>,
}

impl Secrets {
    /// Reads variables and files now, so that a missing one stops the run. A command runs on first use.
    pub fn new(policy: &Policy, host_env: &HostEnv, tape: &Tape) -> Result<Self, Error> {
        let mut all = Vec::new();
        for (name, secret) in &policy.secrets {
            let name = name.to_string();
            let failed = |reason| Error::Secret { name: name.clone(), reason };
            let (value, recorded) = match tape {
                Tape::Replay(player) => (None, player.stand_ins().remove(&name)),
                _ => (source::read(&secret.from, host_env).map_err(failed)?, None),
            };
            let length = value.as_ref().map_or(USUAL, |value| value.len().max(SHORTEST));
            let stand_in = recorded.map_or_else(|| stand_in(length), Ok)?;
            let values = Mutex::new(value.into_iter().collect());
            all.push(Bound {
                name,
                stand_in,
                secret: secret.clone(),
                values,
                fetched: None.into(),
            });
        }
        Ok(Self(all))
    }

    pub fn stand_ins(&self) -> impl Iterator<Item = (String, String)> {
        self.0.iter().map(|bound| (bound.name.clone(), bound.stand_in.clone()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn binds(&self, target: &Target) -> bool {
        self.0.iter().any(|bound| bound.binds(target))
    }

    /// The secrets whose stand-ins occur in `text`.
    pub fn within(&self, text: &str) -> impl Iterator<Item = &Bound> {
        self.0.iter().filter(|bound| text.contains(&bound.stand_in))
    }

    /// Takes out every value known so far.
    pub fn scrubber(&self) -> Scrubber {
        let mut scrubber = Scrubber::default();
        for bound in &self.0 {
            bound.values.lock().iter().for_each(|value| scrubber.learn(value, &bound.stand_in));
        }
        scrubber
    }
}

impl Bound {
    pub fn binds(&self, target: &Target) -> bool {
        self.secret.binds(&target.host, target.port)
    }

    /// Whether the secret is meant for this host, on whichever port.
    pub fn knows(&self, target: &Target) -> bool {
        self.secret.hosts.iter().any(|rule| rule.covers_host(target.host.as_str()))
    }

    pub async fn value(&self) -> Result<String, NoValue> {
        let failed = |reason, said| NoValue { name: self.name.clone(), reason, said };
        if let SecretSource::Command { argv, ttl } = &self.secret.from {
            let mut fetched = self.fetched.lock().await;
            if fetched.is_none_or(|at| ttl.is_some_and(|ttl| at.elapsed() >= ttl.0)) {
                let (argv, started) = (argv.clone(), Instant::now());
                let output = tokio::task::spawn_blocking(move || source::run(&argv)).await;
                let (value, said) = output.unwrap_or_else(|error| (Err(error.to_string()), None));
                let value = value.map_err(|reason| failed(reason, said))?;
                let mut values = self.values.lock();
                values.retain(|earlier| *earlier != value);
                values.push(value);
                if values.len() > REMEMBERED_VALUES {
                    values.remove(0);
                }
                *fetched = Some(started);
            }
        }
        self.values.lock().last().cloned().ok_or_else(|| failed("it has no value".into(), None))
    }
}

fn stand_in(length: usize) -> io::Result<String> {
    const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    let mut random = vec![0; length - PREFIX.len()];
    // The kernel fills up to 256 bytes in one go, whatever signal arrives.
    for part in random.chunks_mut(256) {
        rustix::rand::getrandom(part, rustix::rand::GetRandomFlags::empty())?;
    }
    Ok(PREFIX
        .chars()
        .chain(random.iter().map(|byte| DIGITS[*byte as usize % 32] as char))
        .collect())
}
