//! Queue policies.
