//! The watcher: two threads that turn a ring's triggers into numbered snapshots.
//!
//! The collector never touches a file. It renews the lease, and copies each slow call out of the
//! ring within milliseconds, so that pins are short however slow the disk is. The saver writes.

mod collector;
mod overdue;
mod pacing;
pub mod previous_runs;
mod rotation;
mod run_delays;
mod series;

use std::collections::VecDeque;

use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

pub use collector::renew_lease;

pub use series::{Outcome, Saved};

use crate::context::Context;
use fdr_ring::settings::SnapshotSettings;

use fdr_ring::Ring;
use fdr_ring::snapshot::SlowCalls;
pub(crate) use pacing::Pacer;
use series::Series;

/// Triggers closer together than this may share a snapshot.
const BATCH_WINDOW: Duration = Duration::from_millis(100);

/// What is waiting to be saved.
#[derive(Default)]
struct Work {
    /// One for each snapshot, oldest first.
    batches: VecDeque<SlowCalls>,
    /// How many calls were slow only because of our own work.
    self_inflicted: u64,
    is_requested: bool,
    is_ending: bool,
    is_collected: bool,
}

#[derive(Default)]
struct Shared {
    work: Mutex<Work>,
    changed: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Work> {
        self.work.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut Work)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }
}

/// Saves a ring's snapshots, until it is finished.
pub struct Watcher {
    shared: Arc<Shared>,
    pacer: Arc<Pacer>,
    collector: JoinHandle<()>,
    saver: JoinHandle<Outcome>,
}

impl Watcher {
    /// The host hears at once of the first snapshot that cannot be saved.
    pub fn start(context: Context, settings: SnapshotSettings) -> io::Result<Self> {
        let Context {
            ring, clock, host, ..
        } = context;
        if host.is_program && settings.disk_budget.is_none() {
            previous_runs::set_aside_previous_run(&settings);
        }
        let shared = Arc::new(Shared::default());
        let (collecting, saving) = (Arc::clone(&shared), Arc::clone(&shared));
        let pacer = Arc::new(Pacer::new(context));
        let (series, collectors_pacer) = (
            Series::new(context, settings, Arc::clone(&pacer)),
            Arc::clone(&pacer),
        );
        renew_lease(&ring, clock);
        let saver = host.spawn(c"fdr-saver", move || save(&saving, ring, series))?;
        let collector = (host.spawn(c"fdr-collector", move || {
            collector::run(&collecting, context, collectors_pacer)
        }))
        .inspect_err(|_| shared.change(|work| work.is_collected = true))?;
        Ok(Self {
            shared,
            pacer,
            collector,
            saver,
        })
    }

    pub(crate) fn pacer(&self) -> Arc<Pacer> {
        Arc::clone(&self.pacer)
    }

    /// Asks for a snapshot by hand.
    pub fn request(&self) {
        self.shared.change(|work| work.is_requested = true);
    }

    /// Saves what is still waiting. Later triggers are missed.
    pub fn finish(self) -> Outcome {
        self.pacer.stop_pacing();
        self.shared.change(|work| work.is_ending = true);
        self.collector.thread().unpark();
        let _ = self.collector.join();
        self.shared.change(|work| work.is_collected = true);
        self.saver.join().unwrap_or_default()
    }
}

fn save(shared: &Shared, ring: Ring, mut series: Series) -> Outcome {
    let mut next_turn = Instant::now();
    let mut work = shared.lock();
    loop {
        // The first trigger of a burst is saved at once, and the next ones gather meanwhile.
        let pause = next_turn.saturating_duration_since(Instant::now());
        if std::mem::take(&mut work.is_requested) {
            drop(work);
            series.save_by_hand();
        } else if (pause.is_zero() || work.is_collected || work.batches.len() > 1)
            && let Some(batch) = work.batches.pop_front()
        {
            drop(work);
            next_turn = Instant::now() + BATCH_WINDOW;
            series.save(batch);
        } else if work.is_collected {
            return Outcome {
                self_inflicted: work.self_inflicted,
                ..series.finish()
            };
        } else if work.batches.is_empty() {
            ring.note_triggers_saved();
            drop(shared.changed.wait(work));
        } else {
            drop(shared.changed.wait_timeout(work, pause));
        }
        work = shared.lock();
    }
}
