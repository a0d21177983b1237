//! Working on trees that a hostile program wrote: no link is followed, and any name, depth or
//! mode will do.

mod ahead;
mod attributes;
mod copy;
mod locks;
mod node;
mod path;
mod remove;
mod root;
pub mod stored;

pub use copy::{Copier, pour, stamps_finely, wait_past};
pub use node::{Kind, Node, Time, now};
pub use path::{RelPath, any_bytes};
pub use remove::remove_tree;
pub use root::Root;
