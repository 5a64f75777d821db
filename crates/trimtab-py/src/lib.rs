//! `trimtab._native`. The Python package describes a job as a graph, and this crate builds it with the
//! public Rust API. Functions run only in worker processes, each with an interpreter of its own.

mod arrow;
mod balancer;
mod compute;
mod engine;
mod graph;
mod hbase;
mod job;
mod python;
mod steps;
mod table;
mod values;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    #[expect(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    use crate::arrow::stream::{Batches, save_frame};
    #[pymodule_export]
    use crate::balancer::{Plan, check_balancer, sample};
    #[pymodule_export]
    use crate::engine::{
        Engine, command_line, count, node_resources, send_home, serve, set_node_program,
        set_worker_command, shipped,
    };
    #[pymodule_export]
    use crate::hbase::{Regions, columns_of_scan, read_scan};
    #[pymodule_export]
    use crate::job::{Job, Outcome};
    #[pymodule_export]
    use crate::steps::{Values, save_items};
    #[pymodule_export]
    use crate::table::{Table, node_of_partition, read_partition};
}
