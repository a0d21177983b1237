//! Leases that could never allow anything, since no lease lifts a rule.

use crate::Capability::FilesystemRead;
use crate::{Grant, Lease, Policy, Request, decide::command_rule, invocation::Invocation};

impl Policy {
    /// The rule that refuses all that `lease` covers. Rego is not consulted: it judges whole requests.
    pub fn rule_against(&self, lease: &Lease) -> Option<String> {
        Some(match &lease.grant {
            Grant::Net(granted) => {
                let rule = self.network.deny.iter().find(|rule| rule.includes(granted))?;
                format!("network.deny has `{rule}`")
            }
            Grant::Command(granted) => {
                // Whatever else the lease covers has these arguments, and more.
                let least = Request::exec(granted.program(), shlex::split(&granted.to_string())?);
                let rule = command_rule(self, &self.commands.deny, &Invocation::all_of(&least))?;
                format!("commands.deny has `{rule}`")
            }
            Grant::Paths(paths) if lease.capability == FilesystemRead => {
                format!("files.hide has `{}`", self.files.hide.find(paths.stem())?)
            }
            Grant::Paths(paths) => {
                let only = self.changes.only.as_ref().filter(|only| !only.may_meet(paths))?;
                format!("changes.only allows {only}")
            }
            _ => return None,
        })
    }
}
