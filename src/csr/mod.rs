//! Approval of certificate requests.
