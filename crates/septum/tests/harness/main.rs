//! `septum mcp` and `septum replay`, as their users drive them.
#![allow(clippy::unwrap_used)]

mod client;
mod commands;
mod files;
mod official;
mod planted;
mod protocol;
mod replay;
mod rules;
mod web;
mod wrap;
