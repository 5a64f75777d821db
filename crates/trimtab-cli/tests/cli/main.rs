//! The `trimtab` command as its users meet it: the real binary, started by a shell.

mod balancing;
mod cache;
mod columns;
mod contracts;
mod faults;
mod formats;
mod hbase;
mod inputs;
mod joins;
mod outputs;
mod plans;
mod programs;
mod properties;
mod reports;
mod samples;
mod shapes;
mod signals;
mod simulate;
mod streaming;
mod support;
mod tables;
mod units;
mod usage;
