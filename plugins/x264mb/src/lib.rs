//! The `x264mb` plugin.
