//! Live mode's side of the box.
