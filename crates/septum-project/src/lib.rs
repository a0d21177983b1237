//! What Septum knows about a project tree.
//!
//! The tree is hostile. Nothing here runs git, follows one of the tree's links or waits on one of its
//! FIFOs: every read goes through [`Files`]. Paths are absolute and real unless they are called `rel`.
//!
//! - [`Project`] finds the tree.
//! - [`survey`] finds what the box must not see of it, and [`home_settings`] what it may see of the home.
//! - [`Git`] and [`Ignores`] answer the gate's questions about a repository.
//! - [`Protection`] says which changes must be held.

mod error;
mod files;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod git;
mod home;
mod overlay;
mod project;
mod protect;
mod standin;
mod state;
mod survey;

pub use error::{Error, Result};
pub use files::readers;
pub use files::{Files, Host, Kind};
pub use git::{
    Git, GitDirs, Ignores, Index, IndexEntry, Object, ObjectId, ObjectKind, TreeChange, reftable,
};
pub use home::{HomeFile, git_directories, home_settings};
pub use overlay::Overlay;
pub use project::Project;
pub use protect::{Approved, Hold, Protection, Reader, Scene, is_dependency, protected_paths};
pub use standin::{
    MARK as STAND_IN_MARK, has_stand_in, is_secret_anywhere, is_secret_name, without_credentials,
};
pub use survey::{Secret, Shim, ShimKind, Survey, SurveyOptions, survey};
