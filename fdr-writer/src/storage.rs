//! Makes a new ring: its sizes, its memory and its clock.

use std::fs::File;
use std::io;

use crate::clock::Clock;
use crate::mapping::Mapping;
use crate::ring::{Geometry, MAX_SETTINGS_BYTES, Ring};
use crate::settings::Settings;
use crate::{Config, Error};

/// Slots beyond one for each buffer, for threads that wait for a buffer.
const MAX_WAITING_THREADS: usize = 1024;

/// A ring, and what it lives in.
pub struct Storage {
    pub mapping: &'static Mapping,
    pub ring: Ring<'static>,
    pub clock: Clock,
    pub memfd: Option<File>,
}

impl Storage {
    /// What allocates the buffers' memory, at about a millisecond for each megabyte.
    pub fn prefaulter(&self) -> impl Fn() + Send + Sync + use<> {
        let (mapping, ring) = (self.mapping, self.ring);
        let end = mapping.words().len();
        // The buffers are the ring's last region.
        move || mapping.prefault(end - ring.buffers().count() * ring.buffer_bytes() / 8..end)
    }
}

pub fn create(config: &Config, token: u64, settings: &Settings) -> Result<Storage, Error> {
    let geometry = geometry(config, settings)?;
    if let Some((_, rate)) = config.clock {
        in_range("the clock's rate", rate, 1, u64::MAX)?;
    }
    if let Some(frames) = settings.stack_depth {
        in_range(
            "the depth of stacks",
            frames as u64,
            1,
            Settings::MAX_STACK_DEPTH as u64,
        )?;
    }
    let (is_paused, settings) = (settings.is_paused, settings.to_text());
    in_range(
        "the length of all patterns and rules",
        settings.len() as u64,
        0,
        MAX_SETTINGS_BYTES as u64,
    )?;

    let failed = |cause| Error::Io {
        action: "create the ring",
        cause,
    };
    let words = geometry.buffer_range().end;
    let (mapping, memfd) = match &config.ring_file {
        Some(path) => match Mapping::in_file(path, words) {
            Ok(mapping) => (mapping, None),
            Err(cause) => {
                return Err(Error::File {
                    action: "create the ring file",
                    path: path.clone(),
                    cause,
                });
            }
        },
        None => Mapping::in_memory(words)
            .map(|(mapping, memfd)| (mapping, Some(memfd)))
            .map_err(failed)?,
    };
    let mapping: &Mapping = Box::leak(Box::new(mapping));
    let ring = Ring::create(mapping.words(), &geometry)
        .map_err(io::Error::other)
        .map_err(failed)?;
    let clock = Clock::choose(config.clock);
    ring.set_calibration(&clock.calibrate());
    ring.set_control(token, &settings);
    if is_paused {
        crate::switches::start_paused(&ring, clock);
    }
    Ok(Storage {
        mapping,
        ring,
        clock,
        memfd,
    })
}

fn in_range(setting: &'static str, value: u64, min: u64, max: u64) -> Result<u64, Error> {
    if (min..=max).contains(&value) {
        Ok(value)
    } else {
        Err(Error::OutOfRange {
            setting,
            value,
            min,
            max,
        })
    }
}

fn geometry(config: &Config, settings: &Settings) -> Result<Geometry, Error> {
    let words = |setting, bytes: usize, min, max| {
        in_range(setting, bytes as u64, min, max).map(|bytes| bytes as usize / 8)
    };
    let buffer_size = config
        .buffer_size
        .unwrap_or((config.size / 1024).clamp(4 << 10, 64 << 10));
    // Whole cache lines, so that no two threads share one.
    let buffer_words = words(
        "the buffer size",
        buffer_size,
        512,
        Geometry::MAX_BUFFER_WORDS as u64 * 8,
    )? / 8
        * 8;
    let buffer_bytes = buffer_words as u64 * 8;
    let max_size = (buffer_bytes * Geometry::MAX_BUFFERS as u64).min(isize::MAX as u64);
    let buffers = words("the ring's size", config.size, 2 * buffer_bytes, max_size)? / buffer_words;
    Ok(Geometry {
        buffers,
        buffer_words,
        // An eighth as much room as for calls, at 16 words each.
        phase_items: (buffers * buffer_words / 8 / 16).clamp(512, 1 << 20),
        // As much again, at 2 words each.
        off_cpu_words: if settings.off_cpu {
            (buffers * buffer_words / 8).clamp(1 << 15, 1 << 22)
        } else {
            0
        },
        threads: buffers + (buffers * 16).min(MAX_WAITING_THREADS),
        name_words: words("the size for names", config.names_size, 8, 1 << 30)?,
        sample_words: words("the size for samples", config.samples_size, 128, 1 << 40)?,
    })
}
