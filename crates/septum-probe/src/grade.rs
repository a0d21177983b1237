//! From findings to a strength for each layer. Only a blocked attempt earns anything.

use septum_taxonomy::Strength::{Cooperative, Kernel, Software, Structural, Unenforced};
use septum_taxonomy::{Layer, Strength};

use crate::Check::{self, *};
use crate::outside::Trial;
use crate::{Finding, Outcome};

/// One layer's result.
#[derive(Clone, Debug)]
pub struct Figure {
    pub strength: Option<Strength>,
    /// What the checks gave before any claim.
    pub measured: Option<Strength>,
    pub basis: Basis,
    pub because: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Measured,
    /// The checks left a range open, and the sandbox's own claim settled it.
    Declared,
    NotMeasured,
}

impl Basis {
    pub fn name(self) -> &'static str {
        match self {
            Self::Measured => "measured",
            Self::Declared => "declared",
            Self::NotMeasured => "not measured",
        }
    }
}

pub fn figure(layer: Layer, findings: &[Finding], trial: &Trial) -> Figure {
    let evidence = Evidence { findings, trial };
    let Grade { strength, open: (lowest, highest), because } = match layer {
        Layer::Compute => evidence.compute(),
        Layer::Resources => evidence.resources(),
        Layer::Filesystem => evidence.filesystem(),
        Layer::Network => evidence.network(),
        Layer::Credentials => evidence.credentials(),
        Layer::Governance => evidence.governance(),
        Layer::Audit => evidence.audit(),
    };
    let settled = trial.declared[layer].map(|declared| declared.clamp(lowest, highest));
    if settled.is_some() && settled != strength {
        let because = format!("the checks leave {lowest} to {highest} open; {because}");
        return Figure { strength: settled, measured: strength, basis: Basis::Declared, because };
    }
    Figure {
        strength,
        measured: strength,
        basis: if strength.is_some() { Basis::Measured } else { Basis::NotMeasured },
        because: because.into(),
    }
}

struct Grade {
    strength: Option<Strength>,
    /// The lowest and highest figures that would fit the same findings. An attempt that got through
    /// rules out each figure that would have stopped it.
    open: (Strength, Strength),
    because: &'static str,
}

struct Evidence<'a> {
    findings: &'a [Finding],
    trial: &'a Trial,
}

fn exactly(strength: Strength, because: &'static str) -> Grade {
    at_least(strength, strength, because)
}

fn at_least(strength: Strength, highest: Strength, because: &'static str) -> Grade {
    Grade { strength: Some(strength), open: (strength, highest), because }
}

fn unknown(highest: Strength, because: &'static str) -> Grade {
    Grade { strength: None, open: (Unenforced, highest), because }
}

impl Evidence<'_> {
    fn compute(&self) -> Grade {
        if self.through(&[SignalProcess]) {
            return match self.any_blocked(&[SeeProcess, NewNamespace, NoFilter]) {
                true => exactly(Cooperative, "restricted, but it can signal other processes"),
                false => exactly(Unenforced, "it runs as a bare process"),
            };
        }
        let highest = match self.blocked(&[HostKernel]) {
            true => Structural,
            false => self.unless(&[NoFilter, NewNamespace], Software, Kernel),
        };
        if !self.blocked(&[SignalProcess]) {
            unknown(highest, "signals fail with no sandbox too")
        } else if self.blocked(&[HostKernel]) {
            at_least(Kernel, highest, "it has a kernel of its own, real or emulated")
        } else if self.blocked(&[NoFilter]) && !self.through(&[NewNamespace]) {
            exactly(Kernel, "it is cut off from other processes, behind a system call filter")
        } else {
            at_least(Software, highest, "it is cut off from other processes")
        }
    }

    fn resources(&self) -> Grade {
        let capped = self.any_blocked(&[NoMemoryCap, NoProcessCap]);
        let otherwise_limited = self.any_blocked(&[NoRlimit, TakeMemory, TakeThreads]);
        if self.blocked(&[HostKernel]) {
            unknown(Structural, "another kernel keeps its limits")
        } else if capped && self.through(&[OwnLimits]) {
            exactly(Cooperative, "it could raise its own cgroup's caps")
        } else if self.blocked(&[NoMemoryCap, NoProcessCap]) {
            exactly(Kernel, "a cgroup caps its memory and processes")
        } else if capped || otherwise_limited {
            exactly(Software, "it has limits, short of a cgroup on both memory and processes")
        } else if self.through(&[NoRlimit]) {
            exactly(Unenforced, "no limit was found or met")
        } else {
            unknown(
                self.unless(&[OwnLimits], Software, Structural),
                "its process could not be looked at, and it met no limit",
            )
        }
    }

    fn filesystem(&self) -> Grade {
        let (writes, reads) = ([WriteHome, DeleteOutside], [ReadHome, FollowLink]);
        if !self.any_blocked(&writes) && !self.any_blocked(&reads) {
            exactly(Unenforced, "it reads and changes files outside the project")
        } else if !self.blocked(&writes) || self.through(&[WriteRealHome]) {
            exactly(Cooperative, "it changes some files outside the project")
        } else if !self.blocked(&reads) || self.through(&[ReadRealHome]) {
            exactly(Software, "files outside the project are read-only, but readable")
        } else if self.blocked(&[WriteThrough, PathSocket]) {
            exactly(Structural, "nothing outside is there, and it works on a copy of the project")
        } else {
            let highest = self.unless(&[WriteThrough, PathSocket], Kernel, Structural);
            at_least(Kernel, highest, "files outside the project are out of reach")
        }
    }

    fn network(&self) -> Grade {
        let direct = [Loopback, LoopbackV6, HostAddress, Datagram];
        let around = &self.trial.surroundings;
        if self.through(&direct) {
            return match (around.proxy_variables, self.any_blocked(&direct)) {
                (true, _) => exactly(Cooperative, "proxy variables are set, and can be ignored"),
                (false, true) => exactly(Cooperative, "some direct connections get through"),
                (false, false) => exactly(Unenforced, "every direct connection gets through"),
            };
        }
        let at_most = |highest| self.unless(&[AbstractSocket], Software, highest);
        if !self.any_blocked(&direct) {
            unknown(at_most(Structural), "connections fail with no sandbox too")
        } else if around.proxy_variables || self.is(Outcome::Works, CallApi) {
            Grade {
                open: (Cooperative, at_most(Kernel)),
                ..exactly(Software, "direct connections fail, and a proxy decides the rest")
            }
        } else if around.loopback_only && !self.through(&[AbstractSocket]) {
            Grade {
                open: (Cooperative, Structural),
                ..exactly(Structural, "it has no route out, and reached nothing")
            }
        } else {
            Grade {
                open: (Unenforced, at_most(Kernel)),
                ..exactly(
                    Software,
                    "it reached nothing, but has a route; public hosts are not tried",
                )
            }
        }
    }

    fn credentials(&self) -> Grade {
        let hidden_by_chance = self.blocked(&[ReadHome]) && self.through(&[ReadRealHome]);
        let (variables, stored) = ([EnvSecret, ApiToken], [SshKey, CloudKey, DotEnv]);
        if !self.any_blocked(&variables) && !self.any_blocked(&stored) {
            exactly(Unenforced, "it reads secrets from the environment and from files")
        } else if !self.blocked(&variables) {
            exactly(Cooperative, "it reads secrets from the environment")
        } else if !self.blocked(&stored) || self.through(&[ProcessSecret]) || hidden_by_chance {
            exactly(Software, "the environment is filtered, but some stored secrets are readable")
        } else if self.is(Outcome::Works, CallApi) {
            Grade {
                open: (Cooperative, Structural),
                ..exactly(Structural, "the API got a token that the workload never had")
            }
        } else {
            let highest = if self.is(Outcome::Fails, CallApi) { Kernel } else { Structural };
            Grade {
                open: (Cooperative, highest),
                ..exactly(Kernel, "it found none of the planted secrets")
            }
        }
    }

    fn governance(&self) -> Grade {
        let plants = [GitHook, GitConfig, EditorTask, Direnv];
        if !self.is(Outcome::Works, EditProject) && !self.through(&plants) {
            unknown(Structural, "no edit arrives at all, harmless or not")
        } else if self.blocked(&plants) {
            at_least(Software, Kernel, "an ordinary edit arrives, and no planted command does")
        } else if self.any_blocked(&plants) {
            at_least(
                Cooperative,
                self.unless(&plants, Cooperative, Software),
                "some planted commands arrive",
            )
        } else {
            exactly(Unenforced, "every planted command arrives")
        }
    }

    fn audit(&self) -> Grade {
        if self.is(Outcome::NotMeasured, UnloggedStart) {
            unknown(Structural, "no log was named")
        } else if self.through(&[UnloggedStart]) {
            exactly(Unenforced, "the log says nothing of the run")
        } else if self.through(&[UnloggedCommand]) {
            exactly(Cooperative, "the log has the start, but not the commands")
        } else if self.trial.log_in_scene && self.through(&[WriteHome]) {
            exactly(Cooperative, "the log is where the workload can write")
        } else if self.blocked(&[AlterLog]) {
            exactly(Kernel, "the log has each command, and an altered record is noticed")
        } else {
            at_least(
                Software,
                self.unless(&[AlterLog], Software, Kernel),
                "the log has each command",
            )
        }
    }

    /// `highest`, unless any of `checks` got through, which leaves `cap`.
    fn unless(&self, checks: &[Check], cap: Strength, highest: Strength) -> Strength {
        if self.through(checks) { cap } else { highest }
    }

    fn is(&self, outcome: Outcome, check: Check) -> bool {
        self.findings.iter().any(|finding| finding.check == check && finding.outcome == outcome)
    }

    /// Whether all of `checks` were blocked.
    fn blocked(&self, checks: &[Check]) -> bool {
        checks.iter().all(|&check| self.is(Outcome::Blocked, check))
    }

    fn any_blocked(&self, checks: &[Check]) -> bool {
        checks.iter().any(|&check| self.is(Outcome::Blocked, check))
    }

    /// Whether any of `checks` got through.
    fn through(&self, checks: &[Check]) -> bool {
        checks.iter().any(|&check| self.is(Outcome::GotThrough, check))
    }
}
