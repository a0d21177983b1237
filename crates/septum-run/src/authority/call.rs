//! What another process may ask of a run's authority, over the control socket.

use septum_policy::text::with_causes;
use serde::{Deserialize, Serialize};

use super::{Answer, Authority, LeaseInfo, LeaseTerms, Pending};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AuthorityCall {
    Grant(LeaseTerms),
    Revoke { lease: String },
    RevokeTenant { tenant: String },
    Leases,
    Pending,
    Answer { id: String, answer: Answer },
}

/// What the call listed or changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AuthorityReply {
    pub leases: Vec<LeaseInfo>,
    pub pending: Vec<Pending>,
}

impl Authority {
    /// Never waits for a person. The error is a message for one.
    pub fn handle(&self, call: AuthorityCall) -> Result<AuthorityReply, String> {
        let leases = match call {
            AuthorityCall::Grant(terms) => self.grant(terms).map(|lease| vec![lease]),
            AuthorityCall::Revoke { lease } => self.revoke(&lease),
            AuthorityCall::RevokeTenant { tenant } => self.revoke_tenant(&tenant),
            AuthorityCall::Leases => Ok(self.leases()),
            AuthorityCall::Answer { id, answer } => self.answer(&id, answer).map(|()| Vec::new()),
            AuthorityCall::Pending => {
                return Ok(AuthorityReply { leases: Vec::new(), pending: self.pending() });
            }
        };
        let leases = leases.map_err(|error| with_causes(&error))?;
        Ok(AuthorityReply { leases, pending: Vec::new() })
    }
}
