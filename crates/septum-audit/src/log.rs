//! The writer of one run's log.

use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use crate::chain::{Chain, Locked};
use crate::error::{Error, Result};
use crate::event::{Event, Identity, Kind, now};
use crate::frame::{Head, Seal};
use crate::ledger::{Anchors, Ledger};
use crate::lines::Lines;
use crate::witness::{Courier, Witness};

/// A record is signed once this many, or this long, have passed since the last signature.
const SIGN_AFTER_RECORDS: u64 = 1024;
const SIGN_AFTER: Duration = Duration::from_secs(5);
/// Room past the bound for the records that end a flooded run.
const RESERVE: u64 = 1 << 20;

/// Appends records. Other processes may append to the same log meanwhile.
pub struct Log {
    chain: Chain,
    ledger: Ledger,
    identity: Identity,
    max_bytes: u64,
    /// Only the run's own supervisor can say that the run finished.
    supervising: bool,
    state: Mutex<State>,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub witness: Option<Witness>,
    /// Past this size decisions cannot be recorded, and so cannot take effect.
    pub max_bytes: u64,
}

struct State {
    head: Head,
    len: u64,
    /// Records of ours since our last signature, and when that was.
    unsigned: u64,
    signed_at: Option<Instant>,
    ended: bool,
    courier: Option<Courier>,
    buffer: Vec<u8>,
}

impl Default for Options {
    fn default() -> Self {
        Self { witness: None, max_bytes: 1 << 30 }
    }
}

impl Log {
    /// Starts a log. The first record appended is signed and entered in the ledger; with a
    /// witness, that append fails unless the witness takes it.
    pub fn create(
        path: &Path,
        identity: Identity,
        ledger: &Ledger,
        options: Options,
    ) -> Result<Self> {
        Ok(Self::new(Chain::open(path, true)?, identity, ledger, options, true))
    }

    /// Continues a log from another process, during the run or after it. A damaged log takes
    /// records too, and stays visibly damaged. Call [`Self::finish`] when done.
    pub fn reopen(
        path: &Path,
        run_id: &str,
        ledger: &Ledger,
        witness: Option<Witness>,
    ) -> Result<Self> {
        Self::resume(path, run_id, ledger, witness, ledger.newest(run_id)?)
    }

    /// As [`Self::reopen`], for a caller that has read the ledger already.
    pub fn reopen_anchored(
        path: &Path,
        run_id: &str,
        ledger: &Ledger,
        anchors: &Anchors,
    ) -> Result<Self> {
        Self::resume(path, run_id, ledger, None, anchors.newest())
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Writes one record. On an error, the action that it describes must not happen.
    pub fn append(&self, event: &Event) -> Result<()> {
        self.append_all(std::slice::from_ref(event))
    }

    /// Writes all of the records in one step, or none. The supervisor's record of the run's end
    /// carries the final signature.
    pub fn append_all(&self, events: &[Event]) -> Result<()> {
        let ends = self.supervising && events.last().is_some_and(|last| last.kind == Kind::End);
        self.write(&mut self.state(), events, if ends { Seal::Final } else { Seal::None })
    }

    /// Signs what is not signed yet. Appending does this by itself every so often; call it when a
    /// run goes quiet.
    pub fn checkpoint(&self) -> Result<()> {
        let mut state = self.state();
        match state.unsigned {
            0 => Ok(()),
            _ => self.write(&mut state, &[Event::new(Kind::Checkpoint)], Seal::Open),
        }
    }

    /// Signs the end of the log and waits for the witness. On a reopened log this is a
    /// checkpoint: a run whose supervisor was killed stays unfinished.
    pub fn finish(&self) -> Result<()> {
        if self.supervising && !self.state().ended {
            self.write(&mut self.state(), &[Event::new(Kind::Checkpoint)], Seal::Final)?;
        } else {
            self.checkpoint()?;
        }
        self.state().courier.as_mut().map_or(Ok(()), Courier::flush)
    }

    fn new(
        chain: Chain,
        identity: Identity,
        ledger: &Ledger,
        options: Options,
        supervising: bool,
    ) -> Self {
        let state = Mutex::new(State {
            head: Head::START,
            len: 0,
            unsigned: 0,
            signed_at: None,
            ended: false,
            courier: options.witness.map(Courier::new),
            buffer: Vec::with_capacity(2048),
        });
        let max_bytes = options.max_bytes;
        Self { chain, ledger: ledger.clone(), identity, max_bytes, supervising, state }
    }

    fn resume(
        path: &Path,
        run_id: &str,
        ledger: &Ledger,
        witness: Option<Witness>,
        reached: Head,
    ) -> Result<Self> {
        let chain = Chain::open(path, false)?;
        let first =
            Lines::open(path)?.next_line()?.and_then(|line| serde_json::from_slice(line).ok());
        let identity = Identity { run_id: run_id.into(), ..first.unwrap_or_default() };
        // What a person does to a run afterwards is no flood.
        let log =
            Self::new(chain, identity, ledger, Options { witness, max_bytes: u64::MAX }, false);
        let mut state = log.state();
        (state.head, state.len) = (reached, u64::MAX);
        drop(state);
        Ok(log)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    fn write(&self, state: &mut State, events: &[Event], wanted: Seal) -> Result<()> {
        let Some(last) = events.len().checked_sub(1) else { return Ok(()) };
        let locked = self.chain.lock()?;
        self.catch_up(state, &locked)?;

        let unsigned = state.unsigned + events.len() as u64;
        let first = state.signed_at.is_none();
        let due = unsigned >= SIGN_AFTER_RECORDS
            || state.signed_at.is_none_or(|at| at.elapsed() >= SIGN_AFTER);
        let seal = if wanted == Seal::None && due { Seal::Open } else { wanted };
        let (mut head, timestamp) = (state.head, now());
        state.buffer.clear();
        for (index, event) in events.iter().enumerate() {
            let (seq, seal) = (head.seq + 1, if index == last { seal } else { Seal::None });
            head.extend(&mut state.buffer, self.ledger.key(), seal, |out| {
                event.write(out, &self.identity, seq, &timestamp);
            });
            if state.len + state.buffer.len() as u64 > self.bound(event.kind) {
                return Err(Error::Full { path: self.chain.path.clone(), limit: self.max_bytes });
            }
        }
        locked.append(state.len, &state.buffer)?;
        (state.head, state.unsigned) = (head, unsigned);
        state.len += state.buffer.len() as u64;
        state.buffer.clear();
        state.buffer.shrink_to(64 << 10);
        if seal == Seal::None {
            return Ok(());
        }

        self.ledger.anchor(&self.identity.run_id, head)?;
        drop(locked);
        (state.unsigned, state.signed_at) = (0, Some(Instant::now()));
        state.ended |= seal == Seal::Final;
        let Some(courier) = &mut state.courier else { return Ok(()) };
        courier.send(self.ledger.key(), &self.identity.run_id, head);
        if first && self.supervising { courier.flush() } else { Ok(()) }
    }

    fn bound(&self, kind: Kind) -> u64 {
        match kind {
            Kind::Decision | Kind::Syscall | Kind::Approval => self.max_bytes,
            Kind::End | Kind::Checkpoint => u64::MAX,
            _ => self.max_bytes.saturating_add(RESERVE),
        }
    }

    /// Takes in what other processes appended, and refuses any other change.
    fn catch_up(&self, state: &mut State, locked: &Locked) -> Result<()> {
        let broken = |how| Err(Error::Broken { path: self.chain.path.clone(), how });
        let stat = locked.stat()?;
        let len = stat.stx_size;
        if stat.stx_nlink == 0 {
            return broken("removed or replaced");
        }
        if len == state.len {
            return Ok(());
        }
        if self.supervising {
            if len < state.len {
                return broken("cut short");
            }
            let tail = locked.tail(len, self.ledger.key())?;
            let ours = |head: Head| head.seq > state.head.seq || head == state.head;
            let intact = |head: Head| {
                head.could_precede(&tail.fragment)
                    && (head != state.head || len - tail.fragment.len() as u64 == state.len)
            };
            if !tail.head.is_some_and(|head| ours(head) && intact(head)) {
                return broken("written to without the key");
            }
        }
        (state.head, state.len) = locked.settle(len, self.ledger.key(), state.head)?;
        Ok(())
    }
}
