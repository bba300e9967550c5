//! No code: `Cargo.toml` here describes the Debian package that `scripts/package` builds.
