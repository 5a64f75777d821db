//! A node's cache of blocks of remote files.
