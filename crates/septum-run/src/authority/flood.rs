//! Keeps a flood of denials out of the log. Whatever is allowed is always recorded.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::time::Instant;

use septum_audit::Event;
use serde_json::json;

/// The same denial is recorded this often, then each time that its count has doubled.
const REPEATS: u64 = 32;
/// Denials of any kind are recorded up to this many, then at `PER_SECOND`.
const BURST: u64 = 10_000;
const PER_SECOND: u64 = 10;

#[derive(Default)]
pub(super) struct Flood {
    /// By request. Only recorded denials enter, and it is emptied at `BURST` entries.
    seen: HashMap<String, u64>,
    first: Option<Instant>,
    recorded: u64,
    left_out: u64,
}

impl Flood {
    /// Whether to write this denial. The next one written says how many were not.
    pub fn admits(&mut self, event: &mut Event) -> bool {
        // The digest of an HTTP request covers its query, in which telemetry sends the time.
        let digest = match event.capability.as_deref() {
            Some("network.fetch") => {
                format!("{:?}", (&event.operation, &event.resource, &event.rule))
            }
            _ => event.request_digest.clone().unwrap_or_default(),
        };
        let times = self.seen.get_mut(&digest).map_or(1, |times| {
            *times += 1;
            *times
        });
        let allowance =
            BURST + PER_SECOND * self.first.get_or_insert_with(Instant::now).elapsed().as_secs();
        if self.recorded >= allowance || times > REPEATS && !times.is_power_of_two() {
            self.left_out += 1;
            return false;
        }
        self.recorded += 1;
        if self.seen.len() as u64 >= BURST {
            self.seen.clear();
        }
        self.seen.insert(digest, times);
        self.account_in(event);
        true
    }

    /// Says in `event` how many denials were left out since the last record that did.
    pub fn account_in(&mut self, event: &mut Event) {
        if self.left_out > 0 {
            let detail = event.detail.get_or_insert_with(|| json!({}));
            detail["denials_left_out"] = std::mem::take(&mut self.left_out).into();
        }
    }
}

/// Tells denials apart as `septum why` does, up to `BURST` of them.
#[derive(Default)]
pub(super) struct Distinct(HashSet<u64>);

impl Distinct {
    pub fn add(&mut self, event: &Event) {
        // A shell that is refused `/usr/bin/x` tries `/bin/x` too.
        let command = event.detail.as_ref().and_then(|detail| detail["args"].as_array());
        let target = command.is_none().then_some((&event.operation, &event.resource));
        if self.count() < BURST {
            let key = (&event.capability, &event.rule, command, target);
            self.0.insert(self.0.hasher().hash_one(key));
        }
    }

    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }
}
