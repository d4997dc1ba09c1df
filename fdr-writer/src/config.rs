//! The recorder's settings.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fdr_ring::Settings;
use fdr_ring::pattern::{Pattern, Rule};

use crate::backend::allocations::unsampled;
use crate::sampling::Sampling;
use crate::{Error, backend};

/// The recorder's settings.
///
/// ```no_run
/// fdr_writer::Config::new().size(64 << 20).snapshot_on_panic("panic.fdr").start();
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is recorded until `start` is called"]
pub struct Config {
    settings: Settings,
    at_exit: Option<PathBuf>,
    on_panic: Option<PathBuf>,
}

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}

impl Config {
    /// The defaults: 16 MiB for calls, in memory, and no snapshot unless asked.
    pub fn new() -> Self {
        Self {
            settings: unsampled(Settings::default),
            at_exit: None,
            on_panic: None,
        }
    }

    /// Sets the bytes of room for calls, at least two buffers. A call takes 16 bytes.
    pub fn size(mut self, bytes: usize) -> Self {
        self.settings.size = bytes;
        self
    }

    /// Sets the bytes in each buffer, from 512 to 16 MiB. Each live thread needs a buffer.
    ///
    /// The default is a 1,024th of the size, but from 4 KiB to 64 KiB.
    pub fn buffer_size(mut self, bytes: usize) -> Self {
        self.settings.buffer_size = Some(bytes);
        self
    }

    /// Sets the bytes of room for function names, 4 MiB by default. A name takes about 100.
    pub fn names_size(mut self, bytes: usize) -> Self {
        self.settings.names_size = bytes;
        self
    }

    /// Sets the bytes of room for stack samples, 16 MiB by default. A sample takes 64, and 8 for each frame.
    pub fn samples_size(mut self, bytes: usize) -> Self {
        self.settings.samples_size = bytes;
        self
    }

    /// Sets how many frames of a stack are kept, from 1 to 4,096. The default is 256.
    pub fn stack_depth(mut self, frames: usize) -> Self {
        self.settings.stack_depth = Some(frames);
        self
    }

    /// Samples CPU time, on the thread that starts the recorder and on those that
    /// [register](crate::sampling::register_thread). It takes a rate in hertz, or a [`Sampling`].
    pub fn sample(mut self, sampling: impl Into<Sampling>) -> Self {
        self.settings.sampling = Some(sampling.into().into());
        self
    }

    /// Keeps the ring in a new file, where it outlives a crash. The file must not exist.
    pub fn ring_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.ring_file = Some(path.into());
        self
    }

    /// Takes a snapshot when this process returns from `main` or calls `exit`.
    pub fn snapshot_at_exit(mut self, path: impl Into<PathBuf>) -> Self {
        self.at_exit = Some(path.into());
        self
    }

    /// Takes a snapshot at each panic, before the stack unwinds. The present panic hook still runs.
    ///
    /// That of an earlier run gets `.old` added to its name when the recorder starts.
    pub fn snapshot_on_panic(mut self, path: impl Into<PathBuf>) -> Self {
        self.on_panic = Some(path.into());
        self
    }

    /// Records only the functions that match one of the patterns given this way, or a rule.
    ///
    /// `*` stands for any text and `?` for any character, and outer scopes may be left out:
    /// `parse*` matches `app::parse_line`.
    pub fn only(mut self, pattern: impl Into<String>) -> Self {
        self.settings.only.push(Pattern::unchecked(&pattern.into()));
        self
    }

    /// Leaves out the functions that match a [pattern](Self::only), unless they have a rule.
    pub fn skip(mut self, pattern: impl Into<String>) -> Self {
        self.settings.skip.push(Pattern::unchecked(&pattern.into()));
        self
    }

    /// Drops shorter calls as they end, so that the ring reaches further back.
    pub fn min_duration(mut self, duration: Duration) -> Self {
        self.settings.min_duration = duration;
        self
    }

    /// Sets an overhead budget, from 0.1 to 1,000. A background thread switches short, hot functions off
    /// until recording adds no more than this to the program's CPU time, and tries them again now and then.
    ///
    /// It does not go with [`no_control`](Self::no_control), [`min_duration`](Self::min_duration) or a
    /// [`clock`](Self::clock) for tests.
    ///
    /// ```no_run
    /// fdr_writer::Config::new().overhead_percent(5.0).keep("db::*").start();
    /// ```
    pub fn overhead_percent(mut self, percent: f64) -> Self {
        self.settings.overhead_percent = Some(percent);
        self
    }

    /// Keeps the functions that match a [pattern](Self::only) on, whatever the
    /// [budget](Self::overhead_percent) says. So does a rule.
    pub fn keep(mut self, pattern: impl Into<String>) -> Self {
        self.settings.keep.push(Pattern::unchecked(&pattern.into()));
        self
    }

    /// Saves in a text file which functions the [budget](Self::overhead_percent) has switched off.
    /// If the file exists, the recording begins with those.
    pub fn choice_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.choice_file = Some(path.into());
        self
    }

    /// Starts with every function off, until `fdr ctl PID resume`.
    pub fn paused(mut self) -> Self {
        self.settings.is_paused = true;
        self
    }

    /// Refuses the commands of `fdr ctl`, which can then only look.
    pub fn no_control(mut self) -> Self {
        self.settings.refuses_control = true;
        self
    }

    /// Adds a rule: a snapshot is saved whenever a call of a function that matches the
    /// [pattern](Self::only) takes longer than `limit`. Background threads do it, and no other pauses.
    ///
    /// ```no_run
    /// # use std::time::Duration;
    /// fdr_writer::Config::new().snapshot_when("handle_request", Duration::from_millis(5)).start();
    /// ```
    pub fn snapshot_when(mut self, pattern: impl Into<String>, limit: Duration) -> Self {
        let pattern = Pattern::unchecked(&pattern.into());
        self.settings.rules.push(Rule { pattern, limit });
        self
    }

    /// Names the snapshots of rules. The default, `slow.fdr`, gives `slow.1.fdr`, `slow.2.fdr` and so on.
    ///
    /// Those of an earlier run get `.old` added to their names, unless there is a
    /// [disk budget](Self::disk_budget).
    pub fn snapshot_path(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.snapshots.path = path.into();
        self
    }

    /// Sets how many snapshots the rules may save, 50 by default.
    pub fn max_snapshots(mut self, count: u64) -> Self {
        self.settings.snapshots.max_count = Some(count);
        self
    }

    /// Sets how many bytes the snapshots of rules may take together, 4 GiB by default.
    pub fn max_snapshot_bytes(mut self, bytes: u64) -> Self {
        self.settings.snapshots.max_bytes = Some(bytes);
        self
    }

    /// Keeps the numbered snapshots, those of earlier runs too, within `bytes` by deleting the oldest.
    /// One snapshot may take half of that.
    ///
    /// [`max_snapshots`](Self::max_snapshots) and [`max_snapshot_bytes`](Self::max_snapshot_bytes) then
    /// hold only if they are set.
    pub fn disk_budget(mut self, bytes: u64) -> Self {
        self.settings.snapshots.disk_budget = Some(bytes);
        self
    }

    /// Records when threads run, wait and are preempted, so that calls split into those times.
    ///
    /// A [rule](Self::snapshot_when) does that too. Where `perf_event_open` is not allowed, threads are looked at now and then.
    pub fn off_cpu(mut self) -> Self {
        self.settings.off_cpu = true;
        self
    }

    /// Records long waits in locks, sleeps and I/O, and who ended them. A [rule](Self::snapshot_when) does that too.
    pub fn waits(mut self) -> Self {
        self.settings.waits = true;
        self
    }

    /// Keeps a [rule](Self::snapshot_when) from turning [`waits`](Self::waits) on.
    pub fn no_waits(mut self) -> Self {
        self.settings.no_waits = true;
        self
    }

    /// Keeps a [rule](Self::snapshot_when) from turning [`off_cpu`](Self::off_cpu) on.
    pub fn no_off_cpu(mut self) -> Self {
        self.settings.no_off_cpu = true;
        self
    }

    /// Keeps a [rule](Self::snapshot_when) from sampling all threads' CPU time and page faults, which it does without signals.
    pub fn no_sample(mut self) -> Self {
        self.settings.no_sample = true;
        self
    }

    /// Replaces the clock, for tests. `now` must not panic or run traced code.
    pub fn clock(mut self, now: fn() -> u64, ticks_per_second: u64) -> Self {
        self.settings.clock = Some((now, ticks_per_second));
        self
    }

    /// Starts recording. If that fails, the program runs on, and standard error is told why once.
    pub fn start(self) {
        static HAS_WARNED: AtomicBool = AtomicBool::new(false);
        match self.try_start() {
            Ok(()) | Err(Error::CompiledOut) => {}
            Err(_) if HAS_WARNED.swap(true, Ordering::Relaxed) => {}
            Err(cause) => backend::warn(format_args!("cannot start: {cause}")),
        }
    }

    /// Starts recording, into a new ring, or says why it cannot.
    pub fn try_start(self) -> Result<(), Error> {
        backend::start(
            &self.settings,
            self.at_exit.as_deref(),
            self.on_panic.as_deref(),
        )
    }
}
