//! The network, seen from a box. Each test has a small internet of its own: see [`world`].
#![allow(clippy::unwrap_used)]

mod clients;
mod denials;
mod doors;
mod floods;
mod leases;
mod secrets;
mod streams;
mod world;
