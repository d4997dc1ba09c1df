//! Polls the threads that the kernel does not report, and all of them while the overhead budget has switches off.

use std::io;
use std::time::Duration;

use fdr_ring::StateQueue;

use super::Source;
use super::context_switches::ContextSwitches;
use super::polling::Polling;
use crate::context::Context;
use crate::load::Dial;
use crate::perf_set::{Target, max_rule_bytes};

pub struct SwitchesOrPolling {
    switches: ContextSwitches,
    polling: Polling,
    dial: &'static Dial,
    has_switches: bool,
}

impl SwitchesOrPolling {
    pub fn open(
        context: Context,
        target: &Target,
        polling: Polling,
        obeys_budget: bool,
    ) -> io::Result<Self> {
        let max_bytes = if obeys_budget {
            max_rule_bytes() / 4
        } else {
            usize::MAX
        };
        let (switches, dial) = (
            ContextSwitches::open(context, target, max_bytes)?,
            &context.load.switches,
        );
        if obeys_budget {
            dial.connect();
        }
        Ok(Self {
            switches,
            polling,
            dial,
            has_switches: true,
        })
    }
}

impl Source for SwitchesOrPolling {
    fn remap(&mut self) -> io::Result<()> {
        self.switches.remap()
    }

    fn round(&mut self, queue: &StateQueue) -> (u64, Duration) {
        let wants_switches = self.dial.is_up() != Some(false);
        if std::mem::replace(&mut self.has_switches, wants_switches) != wants_switches {
            if !wants_switches {
                self.switches.round(queue);
            }
            self.polling.forget(queue);
            self.switches.switch(wants_switches, queue);
        }
        if !self.has_switches {
            return self.polling.round(queue);
        }
        let (watermark, pause) = self.switches.round(queue);
        if !self.switches.may_miss_threads() {
            return (watermark, pause);
        }
        // Every round polls, since the watermark covers the polled threads too.
        let is_left_out = |thread: &_| !self.switches.has_reported(thread);
        (
            watermark,
            self.polling
                .poll(is_left_out, queue)
                .map_or(pause, |it| it.max(pause)),
        )
    }
}
