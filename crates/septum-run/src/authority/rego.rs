//! Showing requests to the policy's Rego.

use septum_policy::{Capability, Objections, Request};
use serde::Serialize;

use super::Authority;

/// Rego's `input`. The identity is the supervisor's; no field of a request can stand in for it.
#[derive(Serialize)]
struct Input<'a> {
    subject: String,
    tenant: Option<&'a str>,
    run_id: &'a str,
    #[serde(flatten)]
    request: &'a Request,
}

impl Authority {
    /// The error, too, is an objection: rules that give no answer deny.
    pub(super) fn objections(&self, request: &Request) -> Result<Objections, Objections> {
        let Some(evaluator) = &self.0.rego else { return Ok(Objections::default()) };
        let mut evaluator = evaluator.lock();
        let identity = self.0.log.identity();
        let (tenant, run_id) = (identity.tenant.as_deref(), identity.run_id.as_str());
        let mut evaluate = |request: &Request| {
            let input = Input { subject: self.subject_name(0), tenant, run_id, request };
            evaluator.evaluate(&input).map_err(|error| Objections {
                deny: vec![format!("no answer, which denies: {error}")],
                ask: Vec::new(),
            })
        };
        let mut objections = evaluate(request)?;
        // An HTTP request is a connection as well, and a rule about those must not miss it.
        if request.capability == Capability::NetworkFetch
            && let Some(Ok(host)) = request.details.host.as_deref().map(str::parse)
            && let Some(port) = request.details.port
        {
            let more = evaluate(&Request::connect(&host, port))?;
            for (list, more) in [(&mut objections.deny, more.deny), (&mut objections.ask, more.ask)]
            {
                list.extend(
                    more.into_iter().filter(|reason| !list.contains(reason)).collect::<Vec<_>>(),
                );
            }
        }
        // What the person was asked before the call is not asked again about its result.
        if request.is_result() && !objections.ask.is_empty() {
            let mut call = Request::new(request.capability, &request.resource, "call");
            (call.details.tool, call.details.args) =
                (request.details.tool.clone(), request.details.args.clone());
            let settled = evaluate(&call)?.ask;
            objections.ask.retain(|reason| !settled.contains(reason));
        }
        Ok(objections)
    }

    /// After one failure the rest are denied unseen: each could take the whole time limit.
    pub(super) fn objections_to_all(&self, requests: &[Request]) -> Vec<Objections> {
        let mut all = Vec::with_capacity(requests.len());
        for request in requests {
            match self.objections(request) {
                Ok(objections) => all.push(objections),
                Err(failure) => {
                    all.resize(requests.len(), failure);
                    break;
                }
            }
        }
        all
    }
}
