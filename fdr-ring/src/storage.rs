//! Makes a new ring: its sizes, its memory and its clock.

use std::fs::File;
use std::io;

use crate::clock::Clock;
use crate::mapping::Mapping;
use crate::ring::toggles::{Change, Field, Reason};
use crate::ring::{Geometry, MAX_SETTINGS_BYTES, Ring};
use crate::{Error, Settings};

/// Slots beyond one for each buffer, for threads that wait for a buffer.
const MAX_WAITING_THREADS: usize = 1024;

/// A ring, and what it lives in.
pub struct Storage {
    /// It is never unmapped.
    pub mapping: &'static Mapping,
    /// The view of that mapping.
    pub ring: Ring<'static>,
    /// What gives its ticks.
    pub clock: Clock,
    /// The memfd or the ring file.
    pub file: File,
}

impl Storage {
    /// Returns a function that faults the buffers' pages in, at about a millisecond for each megabyte. That function
    /// calls its argument between short steps, so that the caller can yield the CPU.
    pub fn prefaulter(&self) -> impl Fn(&dyn Fn()) + Send + Sync + use<> {
        let (mapping, ring) = (self.mapping, self.ring);
        let end = ring.head().words_for_calls();
        move |pause| {
            mapping.prefault(
                end - ring.buffer_count() * ring.buffer_bytes() / 8..end,
                pause,
            )
        }
    }
}

/// Makes a ring with `symbols_size` bytes for copies of its modules' names.
pub fn create(settings: &Settings, token: u64, symbols_size: usize) -> Result<Storage, Error> {
    settings.check()?;
    let (geometry, text) = (geometry(settings, symbols_size)?, settings.to_text());
    let (bytes, max) = (text.len() as u64, MAX_SETTINGS_BYTES as u64);
    Error::check_range("the length of all patterns and rules", bytes, 0, max)?;
    let failed = |cause| Error::Io {
        action: "create the ring",
        cause,
    };
    let (mapping, file) = match &settings.ring_file {
        Some(path) => Mapping::in_file(path, geometry.words()).map_err(|cause| Error::File {
            action: "create the ring file",
            path: path.clone(),
            cause,
        })?,
        None => Mapping::in_memory(geometry.words()).map_err(failed)?,
    };
    let mapping: &Mapping = Box::leak(Box::new(mapping));
    let ring = Ring::create(mapping.words(), &geometry)
        .map_err(io::Error::other)
        .map_err(failed)?;
    let clock = Clock::choose(settings.clock);
    ring.set_calibration(&clock.calibrate());
    if let Some(waits) = ring.waits() {
        let rate = u128::from(ring.calibration().ticks_per_second);
        waits.set_min_ticks((rate * Settings::MIN_WAIT.as_micros() / 1_000_000) as u64);
        if settings.are_waits_for_rule {
            waits.queue().set_all_for_rule();
        }
    }
    if let Some(stamps) = ring.stamps() {
        stamps.set_seccomp_filters(crate::os::seccomp_filters(c"/proc/self/status").unwrap_or(0));
    }
    if settings.clock.is_none() {
        ring.set_clock_cost(crate::event_cost::clock_cost(clock));
    }
    ring.head()
        .set_up(token, settings.samples_in_program() || settings.waits);
    ring.set_settings(settings);
    if settings.is_paused {
        start_paused(&ring);
    }
    Ok(Storage {
        mapping,
        ring,
        clock,
        file,
    })
}

fn start_paused(ring: &Ring) {
    if let Some((toggles, flags)) = ring.toggles().zip(ring.flags()) {
        toggles.add_change(Change {
            first_id: 0,
            count: 1,
            reason: Reason::Pause as u32,
            is_on: false,
            tick: ring.calibration().tick,
        });
        toggles.set(Field::RulesFrom, u64::MAX);
        flags.set_paused(true);
    }
}

fn geometry(settings: &Settings, symbols_size: usize) -> Result<Geometry, Error> {
    let words = |setting, bytes: usize, min, max| {
        Error::check_range(setting, bytes as u64, min, max).map(|bytes| bytes as usize / 8)
    };
    let size = settings.size;
    let buffer_size = (settings.buffer_size).unwrap_or((size / 1024).clamp(4 << 10, 64 << 10));
    let max_buffer_size = Geometry::MAX_BUFFER_WORDS as u64 * 8;
    // Whole cache lines, so that no two threads share one.
    let buffer_words = words("the buffer size", buffer_size, 512, max_buffer_size)? / 8 * 8;
    let buffer_bytes = buffer_words as u64 * 8;
    let max_size = (buffer_bytes * Geometry::MAX_BUFFERS as u64).min(isize::MAX as u64);
    let buffers = words("the ring's size", size, 2 * buffer_bytes, max_size)? / buffer_words;
    // A function's flags take 2 bytes, in each of two ranges of ids.
    let fewest_ids = (size / 4).next_power_of_two().clamp(1 << 16, 1 << 18);
    Ok(Geometry {
        buffers,
        buffer_words,
        // An eighth as much room as for calls, at 16 words each.
        phase_items: (buffers * buffer_words / 8 / 16).clamp(512, 1 << 20),
        // As much again, at 2 words each.
        off_cpu_words: if settings.may_record_states() {
            (buffers * buffer_words / 8).clamp(1 << 15, 1 << 22)
        } else {
            0
        },
        wait_words: if settings.waits {
            (buffers * buffer_words / 8).clamp(1 << 17, 1 << 21)
        } else {
            0
        },
        threads: buffers + (buffers * 16).min(MAX_WAITING_THREADS),
        name_words: words("the size for names", settings.names_size, 8, 1 << 30)?,
        symbol_words: symbols_size / 8,
        sample_words: words("the size for samples", settings.samples_size, 128, 1 << 40)?,
        flagged_ids: (size / 64).next_power_of_two().clamp(fewest_ids, 1 << 20),
    })
}
