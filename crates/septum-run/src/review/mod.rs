//! Operations on a stored run's changes.
