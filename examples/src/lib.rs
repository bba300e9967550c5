//! Applications that embed the plugins.
