//! Passes on each signal that has reached the supervisor and not the program, and stops when the program's job does.
//!
//! A signal waits in a queue for a moment. If a [probe](super::signal_probe) reports the same one meanwhile, the
//! program has got it too. Otherwise it is forwarded, in the order of arrival.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use fdr_supervisor::procfs;
use libc::{
    SIGCHLD, SIGCONT, SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH, SIGXCPU, c_int,
};
use rustix::process::{Pid, WaitId, WaitIdOptions, WaitIdStatus, child_subreaper, getpid, waitid};

use super::signal_probe::SignalProbes;
use super::signals::{self, BlockedSignals, Fingerprint, Received, SNAPSHOT_SIGNAL};
use super::{disposition, helper};

/// systemd signals the main process first, and then the others one by one.
const MIN_DELAY: Duration = Duration::from_millis(20);
/// On a loaded machine that takes longer, so a signal waits up to this long for its sender to go idle.
const MAX_DELAY: Duration = Duration::from_millis(250);
/// A probe is never busy for long, unless it gets no CPU.
const MAX_PROBE_DELAY: Duration = Duration::from_secs(2);
/// How long a program may take to tidy up before it stops.
const MAX_TIME_TO_STOP: Duration = Duration::from_secs(5);
/// How long a signal waits for room in the program's queue, and holds up those behind it.
const MAX_TIME_TO_QUEUE: Duration = Duration::from_secs(5);
const POLL_PERIOD: Duration = Duration::from_millis(4);

const STOP_SIGNALS: [c_int; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];
/// The kernel sends these only to whole process groups.
const TERMINAL_SIGNALS: [c_int; 6] = [SIGINT, SIGQUIT, SIGWINCH, SIGTSTP, SIGTTIN, SIGTTOU];

struct Queued {
    signal: Received,
    since: Instant,
}

pub struct Forwarder<'a> {
    program: Pid,
    blocked: &'a BlockedSignals,
    probes: &'a mut SignalProbes,
    queue: VecDeque<Queued>,
    /// Reports that came before our own copy of their signal.
    early_reports: Vec<(Fingerprint, Instant)>,
    /// For each standard signal that was passed on: when it came, and when it went.
    last_sent: [Option<(Instant, Instant)>; 32],
    asked_to_stop: Option<Instant>,
}

impl<'a> Forwarder<'a> {
    pub fn new(program: Pid, blocked: &'a BlockedSignals, probes: &'a mut SignalProbes) -> Self {
        Self {
            program,
            blocked,
            probes,
            queue: VecDeque::new(),
            early_reports: Vec::new(),
            last_sent: [None; 32],
            asked_to_stop: None,
        }
    }

    /// Returns when the program has ended, without reaping it.
    pub fn run(mut self, on_snapshot_signal: &dyn Fn()) -> io::Result<ExitStatus> {
        let gets_orphans = getpid().is_init() || matches!(child_subreaper(), Ok(Some(_)));
        loop {
            // Look at who is idle first. A sender or probe that is idle now has already delivered all that is read
            // below.
            let due = self.last_due();
            let is_in_group = signals::shares_our_group(self.program);
            let reports = self.probes.take_reports(is_in_group);
            self.early_reports
                .retain(|(_, since)| since.elapsed() < MIN_DELAY);
            for signal in self.blocked.take() {
                if signal.number() == SNAPSHOT_SIGNAL {
                    on_snapshot_signal();
                }
                self.receive(signal, is_in_group);
            }
            reports.into_iter().for_each(|report| self.cancel(report));
            if let Some(due) = due {
                self.send_up_to(due);
            }
            if gets_orphans {
                helper::reap_orphans(self.program);
            }
            if let Some(state) = self.program_state()? {
                if let Some(code) = state.exit_status() {
                    return Ok(ExitStatus::from_raw(code << 8));
                } else if let Some(signal) = state.terminating_signal() {
                    return Ok(ExitStatus::from_raw(signal));
                } else if let Some(signal) = state.stopping_signal() {
                    self.follow_stop(signal);
                }
            }
            let timeout = self.queue.front().map(|_| POLL_PERIOD);
            self.blocked.wait(self.probes.sockets(), timeout)?;
        }
    }

    fn receive(&mut self, signal: Received, is_in_group: bool) {
        let (number, since) = (signal.number(), Instant::now());
        // As in the kernel, a stop and a SIGCONT cancel each other.
        if STOP_SIGNALS.contains(&number) {
            self.asked_to_stop = Some(since);
            self.queue.retain(|it| it.signal.number() != SIGCONT);
        } else if number == SIGCONT {
            self.asked_to_stop = None;
            (self.queue).retain(|it| !STOP_SIGNALS.contains(&it.signal.number()));
        }
        let is_for_program = if signal.is_from_kernel() {
            let has_arrived = is_in_group && TERMINAL_SIGNALS.contains(&number);
            // What remains is an alarm from before our `exec`, or a hang-up for the session's leader.
            !has_arrived && ![SIGCHLD, SIGXCPU].contains(&number)
        } else {
            // Not our own SIGPIPE or SIGXFSZ, nor the program's signal to its group or its parent.
            ![Some(self.program), Some(getpid())].contains(&signal.sender())
        };
        let fingerprint = signal.fingerprint();
        if let Some(at) = (self.early_reports.iter()).position(|it| it.0 == fingerprint) {
            self.early_reports.swap_remove(at);
        } else if is_for_program {
            self.queue.push_back(Queued { signal, since });
        }
    }

    /// Drops our copy of a signal that the program has got by itself.
    fn cancel(&mut self, report: Fingerprint) {
        let is_copy = |it: &Queued| it.signal.fingerprint() == report;
        match self.queue.iter().position(is_copy) {
            Some(at) if self.queue[at].signal.is_real_time() => drop(self.queue.remove(at)),
            // Several may have merged into one for the probe, and not for us.
            Some(_) => self.queue.retain(|it| !is_copy(it)),
            None => self.early_reports.push((report, Instant::now())),
        }
    }

    /// When the last signal came for which no further report is to be expected.
    fn last_due(&self) -> Option<Instant> {
        self.queue.front()?;
        let now = Instant::now();
        let mut resting = None;
        let is_due = |it: &&Queued| {
            let (age, sender) = (now - it.since, it.signal.sender());
            if (MIN_DELAY..MAX_DELAY).contains(&age) && sender != resting {
                if sender.is_some_and(procfs::is_busy) {
                    return false;
                }
                resting = sender;
            }
            age >= MIN_DELAY
        };
        let last = self.queue.iter().take_while(is_due).last()?.since;
        if self.probes.are_busy() {
            return Some(last.min(now.checked_sub(MAX_PROBE_DELAY)?));
        }
        Some(last)
    }

    fn send_up_to(&mut self, due: Instant) {
        while let Some(Queued { signal, since }) = self.queue.front().filter(|it| it.since <= due) {
            let last_sent = self.last_sent.get_mut(signal.number() as usize);
            // Two that came apart must go apart, or they would merge in the program.
            if let Some(Some((came, went))) = last_sent.as_deref()
                && went.elapsed() < (*since - *came).min(MIN_DELAY)
            {
                return;
            }
            if signal.number() != SNAPSHOT_SIGNAL
                || disposition::is_handled(self.program, SNAPSHOT_SIGNAL)
            {
                let sent = signal.send_to(self.program);
                if sent.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
                    && since.elapsed() < MAX_TIME_TO_QUEUE
                {
                    return;
                }
                if signal.number() == SIGCONT {
                    self.probes.resume();
                }
                if let Some(last_sent) = last_sent {
                    *last_sent = Some((*since, Instant::now()));
                }
            } else if since.elapsed() < MAX_DELAY {
                // It may be between two calls of `sigwait`.
                return;
            }
            self.queue.pop_front();
        }
    }

    fn program_state(&self) -> io::Result<Option<WaitIdStatus>> {
        let states = WaitIdOptions::EXITED | WaitIdOptions::STOPPED;
        let only_look = WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        Ok(waitid(WaitId::Pid(self.program), states | only_look)?)
    }

    /// A shell learns of the program's stop through ours. But whoever stops the program by its own pid
    /// will continue it that way, and would leave us stopped.
    fn follow_stop(&mut self, signal: c_int) {
        let is_asked =
            (self.asked_to_stop.take()).is_some_and(|at| at.elapsed() < MAX_TIME_TO_STOP);
        // An editor reads Ctrl-Z as a key, and stops itself.
        let has_suspended_itself = || {
            signal == SIGTSTP && procfs::Stat::of(getpid()).is_some_and(|it| it.is_in_foreground())
        };
        let is_continuing = self.queue.iter().any(|it| it.signal.number() == SIGCONT);
        if !is_continuing && (is_asked || has_suspended_itself()) {
            let is_stopped = || matches!(self.program_state(), Ok(Some(state)) if state.stopped());
            let can_be_blocked = STOP_SIGNALS.contains(&signal);
            signals::stop(if can_be_blocked { signal } else { SIGTSTP }, is_stopped);
        }
    }
}
