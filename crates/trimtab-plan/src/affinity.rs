//! Which nodes are home to a group of blocks or a partition?
