//! Checkpoints of a run that stays up.

use serde::{Deserialize, Serialize};

use super::Shared;
use crate::error::{Error, Result};

/// What came of finishing a step.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepReport {}

impl Shared {
    pub(super) fn finish_step(&self) -> Result<StepReport> {
        Err(Error::Refused("this run has no steps".into()))
    }
}
