//! The recording and the thread, as a wrapper sees them.

use fdr_ring::{Owner, WaitCell, WaiterTable, mix};

use super::filter;
use crate::state::recorder::{self, Recorder};
use crate::thread;

/// It exists only while waits are being recorded.
#[derive(Clone, Copy)]
pub struct Context {
    pub recorder: &'static Recorder,
    pub owner: Owner,
    /// Shorter waits are not recorded.
    pub min_ticks: u64,
    pub cell: Option<WaitCell<'static>>,
    process: u64,
}

impl Context {
    /// `None` if waits are off, or the call is the recorder's own. It is async-signal-safe, and leaves `errno` alone.
    #[inline(always)]
    pub fn get() -> Option<Self> {
        // Without waits, the rest of the ring may not be mapped, and a sandbox may forbid that now.
        let recorder =
            recorder::active().filter(|it| it.settings.waits && !filter::forbids_waits())?;
        let waits = recorder.ring_with_samples().waits()?;
        let min_ticks = Some(waits.min_ticks()).filter(|&ticks| ticks != u64::MAX)?;
        let (owner, process, cell) = thread::for_wait(recorder)?;
        Some(Self {
            recorder,
            owner,
            min_ticks,
            cell,
            process,
        })
    }

    #[inline(always)]
    pub fn now(&self) -> u64 {
        self.recorder.clock.now()
    }

    #[inline(always)]
    pub fn waiters(&self) -> WaiterTable<'static> {
        self.recorder.ring_with_samples().waiters()
    }

    /// The key of an object that is private to this process.
    #[inline(always)]
    pub fn key(&self, address: usize) -> u64 {
        mix(mix(mix(0, self.process), address as u64), 0)
    }
}
