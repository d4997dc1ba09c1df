//! A registered thread. Only that thread touches its state, and only with signals blocked.

use std::cell::{Cell, RefCell};
use std::mem::{self, ManuallyDrop};
use std::{io, ptr};

use fdr_ring::os;
use fdr_ring::settings::Source;
use fdr_supervisor::perf::{self, Descriptor, Event};

use super::accounting::Account;
use super::emulated_mask::EmulatedMask;
use super::schedule::Schedule;
use super::signal::SIGNAL;
use super::timer::Timer;
use super::{Interruption, call_back};

/// The clock id for this thread's time in user space, which it counts in whole ticks.
const USER_TIME: libc::clockid_t = !0 << 3 | 0b101;

/// In nanoseconds. During a system call, an event goes on overflowing without sending signals.
const MIN_PERIOD: u64 = 50_000;

thread_local! {
    // It has no destructor, so it can be used at any time in a thread's life.
    pub static THREAD: SampledThread = const {
        SampledThread {
            sources: RefCell::new(ManuallyDrop::new(None)),
            pid: Cell::new(0),
            mask: EmulatedMask::new(),
            is_parked: Cell::new(false),
        }
    };
}

pub struct SampledThread {
    sources: RefCell<ManuallyDrop<Option<Sources>>>,
    pid: Cell<u32>,
    pub mask: EmulatedMask,
    is_parked: Cell<bool>,
}

struct Sources {
    timer: Timer,
    event: Option<Event>,
    /// The event has the account's short first period, and is replaced after that.
    is_in_first_period: bool,
    schedule: Schedule,
    /// It is there while the sources run.
    account: Option<Account>,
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

impl SampledThread {
    pub fn join(&self) -> io::Result<()> {
        let sources = Sources {
            timer: Timer::new(os::tid())?,
            event: None,
            is_in_first_period: false,
            schedule: Schedule::OFF,
            account: None,
            user_time: 0,
        };
        self.pid.set(std::process::id());
        self.is_parked.set(false);
        self.with_sources(|place| *place = Some(sources));
        self.follow_schedule();
        Ok(())
    }

    pub fn leave(&self) {
        self.flush();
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

    pub fn follow_schedule(&self) {
        self.with_sources(|sources| {
            if let Some(sources) = sources.as_mut().filter(|_| !self.is_parked.get()) {
                sources.follow_schedule();
            }
        });
    }

    /// Keeps our signals away from a thread that really blocks them, where `sigwait` could take one.
    pub fn park(&self) {
        self.is_parked.set(true);
        self.with_sources(|sources| sources.as_mut().map(Sources::halt));
    }

    /// The first tick then stands for the time in between. Signals need not be blocked.
    pub fn unpark(&self) {
        if self.is_parked.replace(false) {
            os::with_signals_blocked(|| {
                self.with_sources(|sources| sources.as_mut().map(Sources::resume))
            });
        }
    }

    /// Reports the time that no interruption has stood for.
    pub fn flush(&self) {
        self.with_sources(|sources| {
            let sources = sources
                .as_mut()
                .filter(|own| own.schedule == Schedule::current())?;
            let account = sources.account.as_mut()?;
            call_back(Interruption {
                periods: account.at_tick(cpu_time()),
                period: account.period,
                context: ptr::null(),
            });
            Some(())
        });
    }

    pub fn interrupted(&self, cause: Cause, context: *const libc::ucontext_t) {
        self.follow_schedule();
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
    fn follow_schedule(&mut self) {
        // A start may have switched the timer on just before we switched it off, hence the loop.
        while let schedule = Schedule::current()
            && schedule != self.schedule
        {
            self.halt();
            self.schedule = schedule;
            self.account =
                (schedule != Schedule::OFF).then(|| Account::new(schedule.period(), cpu_time()));
            self.resume();
        }
    }

    fn halt(&mut self) {
        self.timer.switch(false);
        (self.event, self.is_in_first_period) = (None, false);
    }

    fn resume(&mut self) {
        if let Some(account) = self.account {
            let first_period = account.time_to_next(cpu_time()).max(MIN_PERIOD);
            // A thread that gets no event has its timer.
            self.event = open_event(first_period, self.schedule.source()).ok();
            self.is_in_first_period = self.event.is_some();
            self.user_time = os::nanoseconds(USER_TIME);
        }
        self.timer.switch(Schedule::current() != Schedule::OFF);
    }

    fn interrupted(&mut self, cause: Cause, context: *const libc::ucontext_t) -> Option<()> {
        let (account, now) = (self.account.as_mut()?, cpu_time());
        let periods = match cause {
            Cause::Overflow => account.at_overflow(now),
            Cause::Tick if self.event.is_none() => account.at_tick(now),
            Cause::Tick => {
                let before = mem::replace(&mut self.user_time, os::nanoseconds(USER_TIME));
                account.at_tick_beside_event(now, before == self.user_time)
            }
        };
        let interruption = Interruption {
            periods,
            period: account.period,
            context,
        };
        if periods > 0 && mem::take(&mut self.is_in_first_period) {
            // Without a descriptor, its period cannot be changed.
            self.event = open_event(interruption.period, self.schedule.source()).ok();
        }
        call_back(interruption);
        Some(())
    }
}
