//! Finds, after their constructors have run, the modules that have not called `__gmon_start__`: those without start files, and all under musl.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use fdr_writer::internal::{active_recorder, connection};

use super::{MODULES, Modules, binding, prescan};
use crate::loader::link_map::is_musl;
use crate::loader::{Loader, when_relocated};
use crate::{attach, host, malloc};

/// Whether a thread has found something to record, and has yet to join.
static IS_JOINING: AtomicBool = AtomicBool::new(false);

/// Call it after a load. Another thread may be in the middle of one.
pub fn catch_up() {
    join_if_instrumented();
    let Some(recorder) = active_recorder() else {
        return;
    };
    with_modules_relocated(|modules, loader| {
        modules.update(loader, recorder, true);
        let starts = std::mem::take(&mut modules.hooked.to_rebind);
        if !starts.is_empty() {
            binding::rebind(loader, &starts);
        }
    });
    malloc::notice_modules();
    super::wrap_waits();
}

fn join_if_instrumented() {
    let is_first = Cell::new(false);
    if connection::may_join() {
        with_modules_relocated(|_, loader| {
            is_first.set(prescan::scan(loader) && !IS_JOINING.swap(true, AcqRel))
        });
    }
    if is_first.get() {
        host::transparently(attach::join);
    } else if IS_JOINING.load(Acquire) {
        // The other thread's scan may have covered this one's plugin, which must not run yet.
        host::transparently(|| host::wait_until(|| !IS_JOINING.load(Acquire)));
    } else {
        return;
    }
    IS_JOINING.store(false, Release);
}

fn with_modules_relocated(work: impl Fn(&mut Modules, &Loader)) {
    when_relocated(|loader| {
        let mut modules = None;
        // musl holds no lock while it lists the modules, so another thread may be here too.
        host::wait_until(|| {
            modules = MODULES.try_lock().ok();
            modules.is_some() || !is_musl()
        });
        if let Some(mut modules) = modules {
            work(&mut modules, loader);
        }
    });
}
