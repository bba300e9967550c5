//! The `hw` plugin.
