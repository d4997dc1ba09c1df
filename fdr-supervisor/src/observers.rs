//! The threads that observe the programs from outside, and write into the ring what they see.
//!
//! This is the one place that decides which of them run: those that the user has asked for, and those that a rule
//! turns on. The latter send the programs no signal, never fail a run, and obey the overhead budget.

use std::io;

use fdr_ring::clock::Clock;
use fdr_ring::{Error, Settings};

use crate::context::Context;
use crate::cpu_sampler::{Plan, Sampler};
use crate::off_cpu::{OffCpu, OffCpuSource};
use crate::programs::Programs;
use crate::{budget, perf};

/// Dropping it takes their last records.
#[derive(Default)]
pub struct Observers {
    /// Takes samples through perf.
    sampler: Option<Sampler>,
    /// Follows the threads' states.
    off_cpu: Option<OffCpu>,
}

impl Observers {
    /// Starts what `settings` call for, with a note for the user if that falls short. `source` is for `off_cpu`.
    pub(crate) fn start(
        context: Context,
        settings: &Settings,
        programs: Programs,
        source: OffCpuSource,
    ) -> Result<(Self, Option<String>), Error> {
        let has_rule = !settings.rules.is_empty() && !matches!(context.clock, Clock::Scripted(_));
        let wants_states = has_rule && !settings.no_off_cpu && !settings.off_cpu;
        let plan = plan(settings, has_rule, context);
        let mut observers = Self::default();
        if !(settings.off_cpu || wants_states || plan.is_some()) {
            return Ok((observers, None));
        }
        let is_forbidden = match context.host.is_program {
            true => perf::has_seccomp_filter(),
            false => perf::is_killed_by_seccomp(),
        };
        let allowed = || match is_forbidden {
            true => Err(io::Error::other(
                "a seccomp filter may forbid perf_event_open",
            )),
            false => Ok(()),
        };
        let (mut note, mut missing, mut obstacle) = (None, Vec::new(), None);
        // A program's own filter may kill it for what polling does, too.
        let may_poll = !(is_forbidden && context.host.is_program);
        if settings.off_cpu || wants_states {
            let start = |source| OffCpu::start(context, programs, source, wants_states);
            let switches = match source {
                OffCpuSource::Auto => allowed().and_then(|()| start(OffCpuSource::Perf)),
                _ => start(source),
            };
            match switches {
                Ok(off_cpu) => observers.off_cpu = Some(off_cpu),
                Err(cause) if source != OffCpuSource::Auto => {
                    let action = "record context switches";
                    return Err(Error::Io { action, cause });
                }
                Err(cause) if wants_states => {
                    observers.off_cpu = may_poll.then(|| start(OffCpuSource::Clock).ok()).flatten();
                    missing.push("context switches");
                    obstacle = Some(cause);
                }
                Err(cause) => {
                    observers.off_cpu = start(OffCpuSource::Clock).ok();
                    note = Some(match observers.off_cpu {
                        None => format!("off-CPU time is not recorded: {cause}"),
                        Some(_) => format!(
                            "context switches are not recorded, because {cause}; each thread's clocks will show \
                             long waits, long runs and preemptions, and leave the rest unknown"
                        ),
                    });
                }
            }
        }
        // It takes what locked memory is left.
        if let Some(plan) = plan {
            match allowed().and_then(|()| Sampler::start(context, programs, plan)) {
                Ok(sampler) => observers.sampler = Some(sampler),
                Err(cause) if plan.is_for_rule => {
                    missing.push("samples");
                    obstacle = Some(cause);
                }
                Err(cause) => return Err(crate::cpu_sampler::refused(cause)),
            }
        }
        let shortfall = obstacle
            .map(|cause| format!("snapshots will have no {}: {cause}", missing.join(" or ")));
        Ok((observers, note.or(shortfall)))
    }

    /// Starts what the first rule adds to a running recording, with notes on what it cannot.
    pub(crate) fn for_later_rule(context: Context) -> (Self, Vec<String>) {
        let mut settings = context.ring.settings();
        // What was asked for at the start runs already.
        let states = context.ring.state_queue();
        settings.no_off_cpu |= states.is_some_and(|it| it.is_on());
        settings.no_sample |= settings.sampling.is_some();
        settings.is_sampled_from_outside = false;
        let lacks_states = !settings.no_off_cpu && states.is_none();
        settings.no_off_cpu |= lacks_states;
        let lacking = [
            (settings.records_waits() && !settings.waits, "waits"),
            (lacks_states, "off-CPU time"),
        ];
        let lacking: Vec<_> = lacking.iter().filter(|it| it.0).map(|it| it.1).collect();
        let note = (!lacking.is_empty()).then(|| {
            format!(
                "snapshots will have no {}, which only a rule or a flag at the start turns on",
                lacking.join(" or ")
            )
        });
        let started = Self::start(context, &settings, Programs::Running, OffCpuSource::Auto);
        let (observers, shortfall) = started.unwrap_or_default();
        (observers, note.into_iter().chain(shortfall).collect())
    }

    /// Ends the threads, so that this process can fork. It then has to forget this, or it would end the child's work too.
    pub fn suspend(&mut self) {
        self.sampler.iter_mut().for_each(Sampler::suspend);
        self.off_cpu.iter_mut().for_each(OffCpu::suspend);
    }

    /// Goes on in the child of the `fork`, while the parent still lives. One that fails does not stop the other.
    pub fn resume(&mut self) -> io::Result<()> {
        let sampled = self.sampler.as_mut().map_or(Ok(()), Sampler::resume);
        sampled.and(self.off_cpu.as_mut().map_or(Ok(()), OffCpu::resume))
    }
}

fn plan(settings: &Settings, has_rule: bool, context: Context) -> Option<Plan> {
    let has_faults = has_rule && !settings.no_sample;
    let hz = match settings.sampling {
        Some(asked) => settings.is_sampled_from_outside.then_some(asked.hz),
        None => has_faults.then(|| budget::sampling_rate(context.load.budget)),
    };
    (has_faults || hz.is_some()).then_some(Plan {
        hz,
        has_faults,
        depth: settings.stack_depth(),
        is_for_rule: !settings.is_sampled_from_outside,
    })
}
