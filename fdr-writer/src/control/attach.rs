//! Recording into the ring of an `fdr record`: the process connects as it starts, and joins once it has something to record.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use fdr_ring::Ring;
use fdr_ring::clock::Clock;

use super::start::begin;
use crate::state::connection::{self, Connection};
use crate::state::recorder::{Supervision, latest};
use crate::sys::process;
use crate::warning::warn;
use crate::{Error, allocation_sampler, cpu_sampler, thread};

static HAS_TRIED_TO_JOIN: AtomicBool = AtomicBool::new(false);

/// Finds the ring of the `fdr record` that this process runs under, if there is one. Call it once, at the start.
pub fn connect() {
    if let Some(connection) = Connection::open() {
        // Later, a sandbox may forbid these calls, and glibc allocates for a key that is not among the first 32.
        process::name();
        process::stack_limit();
        let _ = thread::create_key();
        connection.install();
    }
    connection::head().inspect(|head| head.count_attached());
}

/// Whether [`join`] would have anything to do.
#[inline]
pub fn may_join() -> bool {
    connection::get().is_some() && !HAS_TRIED_TO_JOIN.load(Acquire)
}

/// Starts recording into that ring.
pub fn join() {
    let (Some(connection), Some(head)) = (connection::get(), connection::head()) else {
        return;
    };
    if HAS_TRIED_TO_JOIN.swap(true, Release) {
        return;
    }
    process::prepare();
    let ring = connection
        .map(head.words_for_calls())
        .and_then(|words| Ring::open(words).map_err(std::io::Error::other));
    let failed = |cause| Error::Io {
        action: "map the ring",
        cause,
    };
    if let Err(error) = ring
        .map_err(failed)
        .and_then(|ring| attach(connection, ring))
    {
        warn(format_args!(
            "{} is not recorded: {error}",
            String::from_utf8_lossy(process::name().as_bytes())
        ));
    }
}

fn attach(connection: &'static Connection, ring: Ring<'static>) -> Result<(), Error> {
    begin(|| {
        ring.head().join();
        // Slots with our pid belong to the program that `exec` replaced. One of them has our tid, and would seem alive.
        let own = process::identity();
        ring.reap(own.namespace, usize::MAX, |thread| thread.pid == own.pid);
        let earlier = ring
            .processes()
            .filter(|it| (it.process.pid, it.process.namespace) == (own.pid, own.namespace));
        earlier.for_each(|slot| slot.free());
        Ok((
            ring,
            Clock::of(&ring.calibration()),
            Supervision::External(connection),
        ))
    })?;
    if let Some(recorder) = latest().filter(|it| it.settings.samples_in_program()) {
        recorder.ring_with_samples();
        cpu_sampler::start_for_fdr_record();
        allocation_sampler::apply(&recorder.settings);
    }
    Ok(())
}
