//! A registered thread. Only that thread touches its state, and only with signals held back.

use std::cell::{Cell, RefCell};
use std::mem::{self, ManuallyDrop};
use std::{io, ptr};

use super::ledger::Ledger;
use super::plan::Plan;
use super::seeming::SeemingBlock;
use super::signal::SIGNAL;
use super::timer::Timer;
use super::{Interruption, call_back};
use crate::sampling::Source;
use fdr_ring::os;
use fdr_supervisor::perf::{self, Descriptor, Event};

/// The kernel's name for this thread's time in its own code, which it counts in whole ticks.
const USER_TIME: libc::clockid_t = !0 << 3 | 0b101;

/// In nanoseconds. An event goes on overflowing in silence throughout a system call.
const SHORTEST_PERIOD: u64 = 50_000;

thread_local! {
    // It has no destructor, so it can be used at any time in a thread's life.
    pub static MEMBER: Member = const {
        Member {
            sources: RefCell::new(ManuallyDrop::new(None)),
            pid: Cell::new(0),
            block: SeemingBlock::new(),
            is_parked: Cell::new(false),
        }
    };
}

pub struct Member {
    sources: RefCell<ManuallyDrop<Option<Sources>>>,
    pid: Cell<u32>,
    pub block: SeemingBlock,
    is_parked: Cell<bool>,
}

struct Sources {
    timer: Timer,
    event: Option<Event>,
    /// The event has the ledger's short first period, and is replaced after that.
    is_in_first_period: bool,
    plan: Plan,
    /// It is there while the sources run.
    ledger: Option<Ledger>,
    user_time: u64,
}

#[derive(Clone, Copy)]
pub enum Cause {
    Tick,
    Overflow,
}

fn cpu_time() -> u64 {
    os::nanoseconds(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// Starts a perf event on this thread, unless `source` rules it out.
pub fn open_event(period: u64, source: Source) -> io::Result<Event> {
    if source == Source::Timer || source == Source::Auto && perf::has_seccomp_filter() {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let descriptor = Descriptor::user_clock(period)?;
    descriptor.signalling(SIGNAL, os::tid())?.into_event()
}

impl Member {
    pub fn join(&self) -> io::Result<()> {
        let sources = Sources {
            timer: Timer::new(os::tid())?,
            event: None,
            is_in_first_period: false,
            plan: Plan::OFF,
            ledger: None,
            user_time: 0,
        };
        self.pid.set(std::process::id());
        self.is_parked.set(false);
        self.with_sources(|place| *place = Some(sources));
        self.follow_plan();
        Ok(())
    }

    pub fn leave(&self) {
        self.settle();
        self.with_sources(|sources| *sources = None);
    }

    /// The child of a `vfork` or a raw `clone` sees its parent's state, and must leave it alone.
    pub fn is_own(&self) -> bool {
        self.pid.get() == std::process::id()
    }

    /// For a forked child, which has neither the timer nor the event.
    pub fn forget_sources(&self) {
        self.with_sources(|sources| {
            if let Some(inherited) = sources.take() {
                mem::forget((inherited.timer, inherited.event));
            }
        });
    }

    pub fn follow_plan(&self) {
        self.with_sources(|sources| {
            if let Some(sources) = sources.as_mut().filter(|_| !self.is_parked.get()) {
                sources.follow_plan();
            }
        });
    }

    /// Keeps our signals away from a thread that really blocks them, where `sigwait` could take one.
    pub fn park(&self) {
        self.is_parked.set(true);
        self.with_sources(|sources| sources.as_mut().map(Sources::halt));
    }

    /// The first tick then stands for the time in between. Signals need not be held back.
    pub fn unpark(&self) {
        if self.is_parked.replace(false) {
            os::with_signals_blocked(|| {
                self.with_sources(|sources| sources.as_mut().map(Sources::resume))
            });
        }
    }

    /// Reports the time that no interruption has stood for.
    pub fn settle(&self) {
        self.with_sources(|sources| {
            let sources = sources.as_mut().filter(|own| own.plan == Plan::current())?;
            let ledger = sources.ledger.as_mut()?;
            call_back(Interruption {
                periods: ledger.at_tick(cpu_time()),
                period: ledger.period,
                context: ptr::null(),
            });
            Some(())
        });
    }

    pub fn interrupted(&self, cause: Cause, context: *const libc::ucontext_t) {
        self.follow_plan();
        self.with_sources(|sources| sources.as_mut()?.interrupted(cause, context));
    }

    fn with_sources<T: Default>(&self, work: impl FnOnce(&mut Option<Sources>) -> T) -> T {
        // It is only ever busy if the callback comes back here.
        let sources = self.sources.try_borrow_mut();
        sources
            .map(|mut sources| work(&mut sources))
            .unwrap_or_default()
    }
}

impl Sources {
    fn follow_plan(&mut self) {
        // A start may have switched the timer on just before we switched it off, hence the loop.
        while let plan = Plan::current()
            && plan != self.plan
        {
            self.halt();
            self.plan = plan;
            self.ledger = (plan != Plan::OFF).then(|| Ledger::new(plan.period(), cpu_time()));
            self.resume();
        }
    }

    fn halt(&mut self) {
        self.timer.switch(false);
        (self.event, self.is_in_first_period) = (None, false);
    }

    fn resume(&mut self) {
        if let Some(ledger) = self.ledger {
            let first_period = ledger.time_to_next(cpu_time()).max(SHORTEST_PERIOD);
            // A thread that gets no event has its timer.
            self.event = open_event(first_period, self.plan.source()).ok();
            self.is_in_first_period = self.event.is_some();
            self.user_time = os::nanoseconds(USER_TIME);
        }
        self.timer.switch(Plan::current() != Plan::OFF);
    }

    fn interrupted(&mut self, cause: Cause, context: *const libc::ucontext_t) -> Option<()> {
        let (ledger, now) = (self.ledger.as_mut()?, cpu_time());
        let periods = match cause {
            Cause::Overflow => ledger.at_overflow(now),
            Cause::Tick if self.event.is_none() => ledger.at_tick(now),
            Cause::Tick => {
                let before = mem::replace(&mut self.user_time, os::nanoseconds(USER_TIME));
                ledger.at_tick_beside_event(now, before == self.user_time)
            }
        };
        let interruption = Interruption {
            periods,
            period: ledger.period,
            context,
        };
        if periods > 0 && mem::take(&mut self.is_in_first_period) {
            // Without a descriptor, its period cannot be changed.
            self.event = open_event(interruption.period, self.plan.source()).ok();
        }
        call_back(interruption);
        Some(())
    }
}
