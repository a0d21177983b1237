"""Septum's benchmarks. Each module in `GROUPS` has a `run(lab)` that prints its figures."""

GROUPS = ["start", "work", "commands", "gate", "network", "mcp", "dashboard", "endurance"]
