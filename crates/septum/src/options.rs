//! The options of `run`, `start` and `mcp`.
