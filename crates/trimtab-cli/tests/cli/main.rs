//! The `trimtab` command as its users meet it: the real binary, started by a shell.

mod balancing;
mod columns;
mod faults;
mod inputs;
mod outputs;
mod programs;
mod properties;
mod shapes;
mod signals;
mod support;
mod usage;
