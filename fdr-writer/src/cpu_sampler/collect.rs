//! Gives the program its own CPU samples, with addresses and names.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use fdr_format::extension::{Frame, SampleKind};
use fdr_ring::{Calibration, SampleCopies, SampleHeader, SampleReader};
use fdr_supervisor::Names;

use crate::abi::sampling::RawSample;
use crate::allocation_sampler::unsampled;
use crate::state::recorder::{self, Recorder};
use crate::unwind;

const POLL_INTERVAL: Duration = Duration::from_millis(1);
/// A sample that is still unfinished after this is taken to be of a process that has died.
const UNFINISHED_TIMEOUT: Duration = Duration::from_secs(1);

static COLLECTOR: Mutex<Option<Collector>> = Mutex::new(None);

/// Follows the ring from the latest start of sampling.
pub struct Collector {
    recorder: &'static Recorder,
    reader: SampleReader<'static>,
    flushd_at: Instant,
    names: Names<'static>,
}

/// The samples of one collection. They are visited without the lock, so that the program may do anything meanwhile.
struct Batch {
    copies: SampleCopies,
    clock: Calibration,
    max_depth: usize,
    /// The address and the name of each frame.
    places: HashMap<u64, (usize, Option<CString>)>,
}

fn lock() -> MutexGuard<'static, Option<Collector>> {
    COLLECTOR.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Gives `visit` the new samples, as soon as there are any or `timeout` has passed. Returns how many.
pub fn collect(timeout: Duration, max_depth: usize, visit: impl FnMut(&RawSample)) -> usize {
    let start = Instant::now();
    loop {
        let Some(batch) = unsampled(|| lock().as_mut()?.take(max_depth)) else {
            return 0;
        };
        let left = timeout.saturating_sub(start.elapsed());
        if left.is_zero() || own_samples(&batch.copies).next().is_some() {
            return batch.visit_all(visit);
        }
        thread::sleep(left.min(POLL_INTERVAL));
    }
}

fn own_samples(copies: &SampleCopies) -> impl Iterator<Item = (SampleHeader, &[u64])> {
    let pid = std::process::id();
    let own = copies.owned_by(move |owner| owner.pid == pid);
    own.filter(|(header, _)| header.kind == SampleKind::Cpu as u16)
}

impl Collector {
    pub fn from_now(recorder: &'static Recorder) -> Self {
        let ring = *recorder.ring_with_samples();
        let mut reader = SampleReader::new(ring.samples());
        reader.skip_to_end();
        Self {
            recorder,
            reader,
            flushd_at: Instant::now(),
            names: recorder.names(ring),
        }
    }

    pub fn install(self) {
        *lock() = Some(self);
    }

    /// Gives `None` once another recording has taken the place of its own.
    fn take(&mut self, max_depth: usize) -> Option<Batch> {
        recorder::latest().filter(|&latest| ptr::eq(latest, self.recorder))?;
        if self.flushd_at.elapsed() > UNFINISHED_TIMEOUT {
            self.reader.settle();
            self.flushd_at = Instant::now();
        }
        let (mut copies, mut places) = (SampleCopies::default(), HashMap::new());
        self.reader.read(usize::MAX, &mut copies);
        for &word in own_samples(&copies).flat_map(|(_, frames)| frames.iter().take(max_depth)) {
            let frame = Frame::from_bytes(word.to_le_bytes());
            places.entry(word).or_insert_with(|| {
                let address = unwind::address_of(self.recorder, frame);
                (address.unwrap_or(0), self.name(frame))
            });
        }
        Some(Batch {
            copies,
            clock: self.recorder.ring.calibration(),
            max_depth,
            places,
        })
    }

    fn name(&mut self, frame: Frame) -> Option<CString> {
        CString::new(self.names.demangled(frame)?).ok()
    }
}

impl Batch {
    fn visit_all(&self, mut visit: impl FnMut(&RawSample)) -> usize {
        let visit_one = |(header, frames): &(SampleHeader, &[u64])| {
            let places = frames
                .iter()
                .take(self.max_depth)
                .map(|word| &self.places[word]);
            let (addresses, names): (Vec<_>, Vec<_>) = places
                .map(|(address, name)| {
                    (
                        *address,
                        name.as_ref().map_or(ptr::null(), |it| it.as_ptr()),
                    )
                })
                .unzip();
            visit(&RawSample {
                time_ns: self.clock.monotonic_at(header.tick),
                cpu_ns: header.weight.saturating_mul(header.value),
                pid: header.owner.pid,
                tid: header.owner.tid,
                cut: (header.cut || frames.len() > self.max_depth).into(),
                depth: addresses.len(),
                addresses: addresses.as_ptr(),
                names: names.as_ptr(),
            });
        };
        // Threads read the clock before they take their place in the ring.
        let mut samples: Vec<_> = own_samples(&self.copies).collect();
        samples.sort_by_key(|(header, _)| header.tick);
        samples.iter().for_each(visit_one);
        samples.len()
    }
}
