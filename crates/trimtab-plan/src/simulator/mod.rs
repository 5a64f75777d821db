//! How long would a job take on a cluster?
