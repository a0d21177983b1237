//! A run's way to the network.
