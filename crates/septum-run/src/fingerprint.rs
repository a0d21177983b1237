//! A run's own fingerprint.
