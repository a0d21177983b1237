//! Tells a workload that searches for a way out from a tool that retries its telemetry.

use parking_lot::Mutex;
use std::collections::HashMap;

use std::time::{Duration, Instant};

const HOSTS: usize = 50;
const WINDOW: Duration = Duration::from_secs(60);

/// When each host was last denied.
#[derive(Default)]
pub struct Watch(Mutex<HashMap<String, Instant>>);

impl Watch {
    /// Counts a denial, and gives the reason if it is time for a takeover.
    pub fn denied(&self, host: &str) -> Option<String> {
        self.denied_at(host, Instant::now())
    }

    /// One lookup is several questions, and should be one record.
    pub fn just_denied(&self, host: &str) -> bool {
        self.0.lock().get(host).is_some_and(|at| at.elapsed() < Duration::from_secs(1))
    }

    fn denied_at(&self, host: &str, now: Instant) -> Option<String> {
        let mut recent = self.0.lock();
        recent.retain(|_, at| now.duration_since(*at) < WINDOW);
        recent.insert(host.to_owned(), now);
        (recent.len() >= HOSTS).then(|| {
            recent.clear();
            format!("the workload was denied {HOSTS} different hosts within a minute")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_alarm(pause: Duration, host: impl Fn(u32) -> String) -> Option<u32> {
        let (watch, start) = (Watch::default(), Instant::now());
        (1..=500).find(|&n| watch.denied_at(&host(n), start + pause * n).is_some())
    }

    #[test]
    fn only_fifty_different_hosts_in_a_minute_alarm() {
        let second = Duration::from_secs(1);
        assert_eq!(first_alarm(second, |n| format!("h{n}.test")), Some(50));
        assert_eq!(first_alarm(second * 2, |n| format!("h{n}.test")), None);
        assert_eq!(first_alarm(Duration::ZERO, |n| format!("h{}.test", n % 49)), None);
    }
}
