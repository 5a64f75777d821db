//! On which node does each task start?
