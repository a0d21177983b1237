//! Leases and approvals in force, and the record of each decision.
