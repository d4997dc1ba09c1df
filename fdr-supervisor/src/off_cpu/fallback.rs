//! Polls the threads that the kernel does not report, and all of them while the overhead budget has switches off.

use std::io;
use std::time::Duration;

use fdr_ring::StateQueue;

use super::Source;
use super::context_switches::ContextSwitches;
use super::polling::Polling;
use crate::context::Context;

use crate::perf_set::{Target, max_rule_bytes};
use crate::programs::Programs;

pub struct SwitchesOrPolling {
    context: Context,
    /// `None` while the budget has them off, or if they could not be had again.
    switches: Option<ContextSwitches>,
    polling: Polling,
    wants_switches: bool,
}

impl SwitchesOrPolling {
    pub fn open(
        context: Context,
        target: &Target,
        polling: Polling,
        obeys_budget: bool,
    ) -> io::Result<Self> {
        let max_bytes = if obeys_budget {
            max_bytes_for_rule()
        } else {
            usize::MAX
        };
        let switches = Some(ContextSwitches::open(context, target, max_bytes)?);
        if obeys_budget {
            context.load.switches.connect();
            context.load.events.connect();
        }
        Ok(Self {
            context,
            switches,
            polling,
            wants_switches: true,
        })
    }
}

fn max_bytes_for_rule() -> usize {
    max_rule_bytes() / 4
}

impl Source for SwitchesOrPolling {
    fn remap(&mut self) -> io::Result<()> {
        self.switches.as_mut().map_or(Ok(()), Source::remap)
    }

    fn round(&mut self, queue: &StateQueue) -> (u64, Duration) {
        let wants_switches = self.context.load.switches.is_up() != Some(false);
        if std::mem::replace(&mut self.wants_switches, wants_switches) != wants_switches {
            if let Some(switches) = self.switches.take() {
                switches.close(queue);
            }
            self.polling.forget(queue);
            if wants_switches {
                let target = Programs::Running.target(self.context);
                self.switches =
                    ContextSwitches::open(self.context, &target, max_bytes_for_rule()).ok();
            }
        }
        let Some(switches) = &mut self.switches else {
            return self.polling.round(queue);
        };
        let (watermark, pause) = switches.round(queue);
        if !switches.may_miss_threads() {
            return (watermark, pause);
        }
        // Every round polls, since the watermark covers the polled threads too.
        let is_left_out = |thread: &_| !switches.has_reported(thread);
        (
            watermark,
            self.polling
                .poll(is_left_out, queue)
                .map_or(pause, |it| it.max(pause)),
        )
    }
}
