//! Loading a run's policy and answering its requests, without a box.
#![allow(clippy::unwrap_used)]

mod authority;
mod config;
