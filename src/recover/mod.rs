//! On-host actions.
