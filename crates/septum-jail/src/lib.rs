//! Turns a plain [`Plan`] into a confined process tree. The only crate with `unsafe`.
//!
//! Three kinds of process take part:
//! - the **supervisor** stays outside and holds a [`Jail`];
//! - **init** is the box's PID 1. It builds the root, and keeps its capabilities in the box's user
//!   namespace so that it can start commands;
//! - one **shepherd** per command takes on all of the workload's restrictions, starts the command,
//!   and reports on it through a [`Job`].

pub mod channel;
mod error;
mod fork;
mod identity;
mod inside;
mod jail;
mod job;
mod plan;
mod processes;
mod protocol;
mod remains;
mod seccomp;
pub mod signals;
pub mod tuning;
mod watch;
mod writers;

pub use error::{Error, Result};
pub use fork::keep_descriptors_private;
pub use identity::Identity;
pub use inside::walls::landlock_abi;
pub use jail::{BoxNet, Cgroup, Jail, Shell};
pub use job::{Command, Job, JobEvent, JobOrder, Stdio, named_descriptors};
pub use plan::{
    Access, Alteration, BACKSTAGE, Entry, Grant, Landlock, Mount, Plan, Rlimits, STAGING, Source,
    Step, Upper,
};
pub use processes::{Process, Processes};
pub use watch::{Call, Exec, Listener, Notice, Ready, Rename};
pub use writers::has_writer;

/// The second address of the box's `lo`. Lookups with `AI_ADDRCONFIG` need one, and DNS is
/// answered there.
pub const GATEWAY: std::net::Ipv4Addr = std::net::Ipv4Addr::new(198, 18, 0, 1);

/// The one function that the `septum` binary would load the C maths library for. Its build script
/// links this in its place.
#[unsafe(no_mangle)]
extern "C" fn septum_pow(base: f64, exponent: f64) -> f64 {
    libm::pow(base, exponent)
}

/// Linked in place of `pthread_getattr_np`, which parses `/proc/self/maps` at each start. Rust asks
/// only so that it can name a stack overflow, which without this is a plain SIGSEGV.
#[unsafe(no_mangle)]
extern "C" fn septum_no_stack_bounds(_: libc::pthread_t, _: *mut libc::pthread_attr_t) -> i32 {
    libc::ENOSYS
}
