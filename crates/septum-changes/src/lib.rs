//! A run's file changes, from the stage that takes them to the real tree and back.
//!
//! A [`Stage`] is prepared before the box starts. When the box is dead, a [`Gate`] reads the
//! changes out of it, judges them, and applies those that pass. No version of a file is ever
//! overwritten: applying moves the old one into the run's directory, and undoing moves it back.

mod batch;
mod change;
mod copies;
mod disk;
mod error;
mod gate;
mod lines;
mod live;
mod outcome;
mod put;
mod reconcile;
mod release;
mod renames;
mod review;
mod scan;
mod stage;
mod stray;
mod transaction;
mod undo;
mod view;

pub use change::{Class, State};
pub use disk::remove_tree;
pub use error::{Error, Result, count, show};
pub use gate::Gate;
pub use live::drop_snapshots;
pub use outcome::{Held, Outcome};
pub use reconcile::OnConflict;
pub use release::{Action, Choice, Done};
pub use review::{Entry, Fold, Line, Listed, Look, Review, Verb};
pub use stage::{Layer, Places, Stage, Tree, TreeKind};
pub use transaction::recover;
