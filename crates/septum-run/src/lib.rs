//! The supervisor of one run, and the library API.

pub mod authority;
pub mod config;
pub mod fingerprint;
pub mod live;
pub mod network;
pub mod review;
pub mod store;
