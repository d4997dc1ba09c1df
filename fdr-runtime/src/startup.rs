//! Connects to the ring of `fdr record` as the process starts, and joins it once there is something to record.

use fdr_writer::internal::connection;

use crate::attach::join;
use crate::{host, malloc, modules};

/// Runs once, in the primary copy of this library.
pub fn enter_fdr_record() {
    host::transparently(|| {
        connection::connect();
        modules::unexport_gmon_start();
        if connection::head().is_some_and(|head| head.every_program_joins() || modules::has_work())
        {
            join();
        }
    });

    modules::patch_loaded();
    malloc::start_up();
}

pub fn join_if_instrumented() {
    if connection::may_join() {
        host::transparently(|| modules::has_work().then(join));
    }
}
