//! Takes in the modules that have not called `__gmon_start__`: those without start files, and all under musl.

use std::cell::Cell;

use fdr_writer::internal::{active_recorder, guest};

use super::{MODULES, binding, waiting, when_relocated};
use crate::interpose::link_map::is_musl;
use crate::{host, malloc, startup};

/// Call it after a load. Another thread may be in the middle of one.
pub fn catch_up() {
    if guest::may_join() {
        let has_work = Cell::new(false);
        when_relocated(|loader| has_work.set(waiting::look(loader)));
        if has_work.get() {
            host::unnoticed(startup::join);
        }
    }
    let Some(recorder) = active_recorder() else {
        return;
    };
    when_relocated(|loader| {
        let mut modules = None;
        // musl holds no lock while it lists the modules, so another thread may be here too.
        host::wait_until(|| {
            modules = MODULES.try_lock().ok();
            modules.is_some() || !is_musl()
        });
        if let Some(mut modules) = modules {
            modules.update(loader, recorder, true);
            let starts = std::mem::take(&mut modules.hooked.to_rebind);
            if !starts.is_empty() {
                binding::rebind(loader, &starts);
            }
        }
    });
    malloc::notice_modules();
}
