//! The `mbinfo` plugin.
