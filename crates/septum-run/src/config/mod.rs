//! The policy's layers, read from disk.
