//! Snapshots that the program asks for.

use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use fdr_format::extension::Frame;
use fdr_ring::Ring;
use fdr_ring::snapshot::{self, CodeName, Request, Resolver, Summary, UnfinishedWait};

use crate::Error;
use crate::allocation_sampler::unsampled;
use crate::state::recorder::{Recorder, Supervision, active_epoch, latest};
use crate::sys::side_stack;
use crate::thread::without_waits;

static SNAPSHOTS_RUNNING: AtomicUsize = AtomicUsize::new(0);

pub fn is_any_running() -> bool {
    SNAPSHOTS_RUNNING.load(SeqCst) != 0
}

pub fn snapshot(path: &Path, reason: &str) -> Result<(), Error> {
    let written = with_ring(reason, |ring, request| {
        snapshot::write_file(ring, request, path)
    })?;
    written.map(drop).map_err(|cause| Error::File {
        action: "write the log",
        path: path.into(),
        cause,
    })
}

pub fn snapshot_to(out: &mut dyn Write, reason: &str) -> Result<(), Error> {
    let written = with_ring(reason, |ring, request| snapshot::write(ring, request, out))?;
    written.map(drop).map_err(|cause| Error::Io {
        action: "write the log",
        cause,
    })
}

/// Brings the latest ring up to date, and keeps a new start from retiring it during `work`.
fn with_ring(
    reason: &str,
    work: impl FnOnce(&Ring, &Request) -> io::Result<Summary>,
) -> Result<io::Result<Summary>, Error> {
    let write = |recorder: &Recorder| {
        let whole = match recorder.supervision {
            Supervision::External(connection) => connection.map_whole(&recorder.ring)?,
            Supervision::Embedded { .. } => None,
        };
        let whole = whole.as_ref().map(|whole| Ring::open(whole.words()));
        let ring = whole
            .unwrap_or(Ok(recorder.ring))
            .map_err(io::Error::other)?;
        snapshot::reap_and_recalibrate(&ring, recorder.clock);
        let names = OnSideStack(recorder.names(ring));
        let request = Request::new(reason, &names).of_live_process();
        work(
            &ring,
            &request.has_stopped(active_epoch() != recorder.epoch),
        )
    };
    SNAPSHOTS_RUNNING.fetch_add(1, SeqCst);
    let result = without_waits(|| unsampled(|| latest().ok_or(Error::NotStarted).map(write)));
    SNAPSHOTS_RUNNING.fetch_sub(1, SeqCst);
    result
}

/// Unwinds the other threads on a side stack, since that takes more than the caller's may have.
struct OnSideStack<R>(R);

impl<R: Resolver> Resolver for OnSideStack<R> {
    fn function(&self, id: u32) -> Option<String> {
        self.0.function(id)
    }

    fn code(&self, frame: Frame) -> Option<CodeName> {
        self.0.code(frame)
    }

    fn inspect(&self, waits: &mut [UnfinishedWait], pause: &dyn Fn()) {
        if !waits.is_empty() {
            side_stack::run(|| {
                self.0.inspect(waits, pause);
                Some(())
            });
        }
    }
}
