//! The one description of a recording. `Config`, `fdr_options` and the flags of `fdr record` all fill it in.

mod text;

use std::fmt;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::Error;
use crate::pattern::{Pattern, Rule};

/// A function that returns ticks, and its ticks per second.
pub type ScriptedClock = (fn() -> u64, u64);

/// What to record, and where. The ring holds all but its own sizes and files [as text](Self::to_text).
#[derive(Clone, Debug)]
pub struct Settings {
    /// The bytes for calls.
    pub size: usize,
    /// The bytes of a buffer. By default they follow from `size`.
    pub buffer_size: Option<usize>,
    /// The bytes for modules, labels and the names that programs add.
    pub names_size: usize,
    /// The bytes for stack samples.
    pub samples_size: usize,
    /// A new file to keep the ring in, in place of a memfd.
    pub ring_file: Option<PathBuf>,
    /// Replaces the real clock.
    pub clock: Option<ScriptedClock>,
    /// If there are any, a function has to match one of them, or a rule.
    pub only: Vec<Pattern>,
    /// A function that matches one of them, and no rule, is left out.
    pub skip: Vec<Pattern>,
    /// Those of the last `fdr ctl PID only`.
    pub later_only: Vec<Pattern>,
    /// Those of the last `fdr ctl PID skip`.
    pub later_skip: Vec<Pattern>,
    /// When to take a snapshot. `fdr ctl` adds to them.
    pub rules: Vec<Rule>,
    /// Where the rules' snapshots go.
    pub snapshots: SnapshotSettings,
    /// Shorter calls are dropped as they end.
    pub min_duration: Duration,
    /// Whether XRay's event sleds are patched.
    pub events: bool,
    /// Whether a drainer takes every buffer before it is reused.
    pub stream: bool,
    /// Whether every function is off at first.
    pub is_paused: bool,
    /// Whether commands that would change the recording are refused.
    pub refuses_control: bool,
    /// The overhead budget, if there is one.
    pub overhead_percent: Option<f64>,
    /// A function that matches one of them is never off for the budget.
    pub keep: Vec<Pattern>,
    /// Where the budget's choice is loaded from and saved.
    pub choice_file: Option<PathBuf>,
    /// Whether the user has asked for threads' states.
    pub off_cpu: bool,
    /// Whether waits and wake-ups are recorded.
    pub waits: bool,
    /// Whether a rule is not to turn `waits` on.
    pub no_waits: bool,
    /// Only a rule has turned `waits` on. The ring does not keep this.
    pub are_waits_for_rule: bool,
    /// Whether a rule is not to turn `off_cpu` on.
    pub no_off_cpu: bool,
    /// Whether a rule is not to turn on samples of CPU time and of page faults.
    pub no_sample: bool,
    /// How CPU time is sampled, if the user has asked for that.
    pub sampling: Option<CpuSampling>,
    /// Whether the supervisor takes those samples, and not the programs.
    pub is_sampled_from_outside: bool,
    /// How many frames of a stack are kept, if not the default.
    pub stack_depth: Option<usize>,
    /// The mean bytes between samples of allocations, if they are sampled from the start.
    pub allocation_bytes: Option<u64>,
    /// The only classes that are sampled from the start, if there are any.
    pub allocation_classes: Vec<String>,
}

/// Where the snapshots that rules ask for go, and how many there may be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SnapshotSettings {
    /// The name that they are numbered after.
    pub path: PathBuf,
    /// The most snapshots that rules may save, if the user has said.
    pub max_count: Option<u64>,
    /// The most bytes in all of those, if the user has said.
    pub max_bytes: Option<u64>,
    /// The bytes within which the snapshots rotate.
    pub disk_budget: Option<u64>,
}

/// How CPU time is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuSampling {
    /// Samples for each second of a thread's CPU time.
    pub hz: u32,
    /// What interrupts the threads.
    pub source: Source,
}

/// What interrupts the threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// [`Self::Perf`] where that is allowed, and [`Self::Timer`] elsewhere.
    #[default]
    Auto = 0,
    /// `perf_event_open`, which keeps any rate.
    Perf = 1,
    /// A timer on each thread's CPU time. It fires only at the kernel's ticks, so samples are fewer and weigh more.
    Timer = 2,
}

/// Each has its number as its index.
pub const SOURCES: [Source; 3] = [Source::Auto, Source::Perf, Source::Timer];

/// The list of the settings that a pattern is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum List {
    /// [`Settings::only`].
    Only,
    /// [`Settings::skip`].
    Skip,
    /// [`Settings::later_only`].
    LaterOnly,
    /// [`Settings::later_skip`].
    LaterSkip,
    /// With the rule's index.
    Rule(usize),
}

impl Default for Settings {
    /// Those of an embedded recorder.
    fn default() -> Self {
        Self {
            size: 16 << 20,
            buffer_size: None,
            names_size: 4 << 20,
            samples_size: 16 << 20,
            ring_file: None,
            clock: None,
            only: Vec::new(),
            skip: Vec::new(),
            later_only: Vec::new(),
            later_skip: Vec::new(),
            rules: Vec::new(),
            snapshots: SnapshotSettings {
                path: "slow.fdr".into(),
                max_count: None,
                max_bytes: None,
                disk_budget: None,
            },
            min_duration: Duration::ZERO,
            events: false,
            stream: false,
            is_paused: false,
            refuses_control: false,
            overhead_percent: None,
            keep: Vec::new(),
            choice_file: None,
            off_cpu: false,
            waits: false,
            no_waits: false,
            are_waits_for_rule: false,
            no_off_cpu: false,
            no_sample: false,
            sampling: None,
            is_sampled_from_outside: false,
            stack_depth: None,
            allocation_bytes: None,
            allocation_classes: Vec::new(),
        }
    }
}

impl Settings {
    /// The most frames that a sample may keep.
    pub const MAX_STACK_DEPTH: usize = 4096;
    /// A function's flags have 12 bits for the number of its rule.
    pub const MAX_RULES: usize = 4095;
    /// The budgets that are allowed.
    pub const OVERHEAD_PERCENTS: RangeInclusive<f64> = 0.1..=1000.0;
    /// Shorter waits are not recorded.
    pub const MIN_WAIT: Duration = Duration::from_micros(50);
    /// The mean bytes between samples of allocations, if the user gives none.
    pub const DEFAULT_ALLOCATION_BYTES: u64 = 512 << 10;

    /// How many frames of a stack are kept, with the default applied.
    pub fn stack_depth(&self) -> usize {
        self.stack_depth.unwrap_or(256).min(Self::MAX_STACK_DEPTH)
    }

    /// Checks what does not depend on the ring's layout.
    pub fn check(&self) -> Result<(), Error> {
        let all = self.patterns().map(|(_, pattern)| pattern);
        if let Some(wrong) = all.chain(&self.keep).find(|it| !it.is_valid()) {
            let pattern = wrong.to_string();
            return Err(Error::Pattern { pattern });
        }
        self.sampling.map(CpuSampling::check).transpose()?;
        let rate = self.clock.map_or(1, |(_, rate)| rate);
        Error::check_range("the clock's rate", rate, 1, u64::MAX)?;
        let (frames, max) = (self.stack_depth.unwrap_or(1), Self::MAX_STACK_DEPTH);
        Error::check_range("the depth of stacks", frames as u64, 1, max as u64)?;
        let (rules, max) = (self.rules.len(), Self::MAX_RULES);
        Error::check_range("the number of rules", rules as u64, 0, max as u64).map(drop)
    }

    /// Those that decide a function's flags.
    pub fn patterns(&self) -> impl Iterator<Item = (List, &Pattern)> {
        let lists = [
            (List::Only, &self.only),
            (List::Skip, &self.skip),
            (List::LaterOnly, &self.later_only),
            (List::LaterSkip, &self.later_skip),
        ];
        let rules = self.rules.iter().enumerate();
        (lists.into_iter())
            .flat_map(|(list, patterns)| patterns.iter().map(move |it| (list, it)))
            .chain(rules.map(|(index, rule)| (List::Rule(index), &rule.pattern)))
    }

    /// Whether waits and wake-ups are recorded: on request, or for a rule.
    pub fn records_waits(&self) -> bool {
        self.waits || !self.rules.is_empty() && !self.no_waits
    }

    /// Turns `waits` on if a rule asks for them. Call it before the ring is made.
    pub fn resolve_waits(&mut self) {
        self.are_waits_for_rule |= !self.waits && self.records_waits();
        self.waits = self.records_waits();
    }

    /// Whether the ring has room for threads' states. A rule may come later, and untouched memory is free.
    #[cfg(all(feature = "record", target_os = "linux"))]
    pub(crate) fn may_record_states(&self) -> bool {
        let may_get_rule = !self.refuses_control && self.ring_file.is_none();
        self.off_cpu || !self.no_off_cpu && (may_get_rule || !self.rules.is_empty())
    }

    /// Whether programs take samples of their own from their start.
    pub fn samples_in_program(&self) -> bool {
        self.allocation_bytes.is_some() || self.sampling.is_some() && !self.is_sampled_from_outside
    }
}

impl SnapshotSettings {
    /// `max_count`, or its default.
    pub fn count_limit(&self) -> u64 {
        self.limit(self.max_count, 50)
    }

    /// `max_bytes`, or its default.
    pub fn bytes_limit(&self) -> u64 {
        self.limit(self.max_bytes, 4 << 30)
    }

    /// The defaults are there to spare the disk, which a budget does without ever ending the snapshots.
    fn limit(&self, given: Option<u64>, default: u64) -> u64 {
        given.unwrap_or(self.disk_budget.map_or(default, |_| u64::MAX))
    }
}

impl CpuSampling {
    /// The highest rate that is allowed.
    pub const MAX_HZ: u32 = 10_000;

    /// Fails if the rate is out of range.
    pub fn check(self) -> Result<(), Error> {
        Error::check_range("the sampling rate", self.hz.into(), 1, Self::MAX_HZ.into()).map(drop)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::Perf => "perf",
            Self::Timer => "timer",
        })
    }
}

impl FromStr for Source {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = SOURCES.into_iter().find(|it| it.to_string() == text);
        found.ok_or("give auto, perf or timer")
    }
}
