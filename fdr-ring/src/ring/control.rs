//! The settings in the ring, and the supervisor's lease.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::Duration;

use super::head::Control;
use super::{LEASE, Ring, fence, pack, store_all};
use crate::Settings;
use crate::clock::Clock;
use crate::os;
use crate::pattern::MAX_PATTERN_BYTES;
use crate::settings::List;

/// loom makes every word anew for each of its many runs.
pub(super) const CONTROL_WORDS: usize = if cfg!(loom) { SETTINGS } else { 8192 };
const SETTINGS: usize = 64;
/// The room for the settings' text.
pub const MAX_SETTINGS_BYTES: usize = (CONTROL_WORDS - SETTINGS) * 8;
/// A pattern, with its list's name before it and a rule's limit after it.
const MAX_LINE_BYTES: usize = MAX_PATTERN_BYTES + 128;
/// How often the settings are read again, if they were replaced meanwhile.
const ATTEMPTS: usize = 100;

impl Ring<'_> {
    /// Replaces the settings, if they fit. Only the supervisor may.
    pub fn set_settings(&self, settings: &Settings) -> bool {
        let (head, text) = (self.head, settings.to_text());
        if head.control.is_empty() || text.len() > MAX_SETTINGS_BYTES {
            return false;
        }
        // First, so that each rule in the text has its limit.
        if let Some(flags) = self.flags() {
            let clock = self.calibration();
            flags.set_limits(settings.rules.iter().map(|rule| clock.ticks(rule.limit)));
        }
        let version = head.get(Control::SettingsVersion) | 1;
        head.set(Control::SettingsVersion, version);
        fence(Release);
        store_all(&head.control[SETTINGS..], pack(text.as_bytes()));
        head.set(Control::SettingsBytes, text.len() as u64);
        let has_patterns = settings.patterns().next().is_some();
        head.set(Control::HasPatterns, has_patterns.into());
        head.set(Control::SettingsVersion, version.wrapping_add(1));
        fence(SeqCst);
        true
    }

    /// Runs `read` until the settings have stayed as they were throughout.
    pub fn with_steady_settings<T>(&self, mut read: impl FnMut() -> T) -> T {
        for _ in 1..ATTEMPTS {
            fence(SeqCst);
            let version = self.head.get(Control::SettingsVersion);
            let result = read();
            fence(SeqCst);
            if version.is_multiple_of(2) && version == self.head.get(Control::SettingsVersion) {
                return result;
            }
            os::pause();
        }
        read()
    }

    fn settings_bytes(&self) -> impl Iterator<Item = u8> {
        let words = self.head.control.iter().skip(SETTINGS);
        let bytes = words.flat_map(|word| word.load(Relaxed).to_le_bytes());
        bytes.take(self.head.get(Control::SettingsBytes) as usize)
    }

    /// Parses the ring's present settings.
    pub fn settings(&self) -> Settings {
        let bytes: Vec<u8> = self.with_steady_settings(|| self.settings_bytes().collect());
        Settings::from_text(&String::from_utf8_lossy(&bytes))
    }

    /// Gives what [`Settings::patterns`] would, but allocates nothing.
    pub fn for_each_pattern(&self, mut visit: impl FnMut(List, &str)) {
        if self.head.get(Control::HasPatterns) == 0 {
            return;
        }
        let (mut line, mut length, mut rules) = ([0; MAX_LINE_BYTES], 0, 0);
        for byte in self.settings_bytes() {
            if byte != b'\n' {
                if let Some(place) = line.get_mut(length) {
                    *place = byte
                }
                length += 1;
                continue;
            }
            let text = line.get(..std::mem::take(&mut length));
            let text = text.and_then(|text| str::from_utf8(text).ok());
            if let Some((list, pattern)) = text.and_then(|text| List::of_line(text, rules)) {
                rules += usize::from(matches!(list, List::Rule(_)));
                visit(list, pattern);
            }
        }
    }

    /// Says which process supervises from now on.
    pub fn set_supervisor(&self, pid: u32, namespace: u64) {
        self.head.set(Control::SupervisorNamespace, namespace);
        self.head.set(Control::SupervisorPid, pid.into());
    }

    /// Whether any process has ever supervised it.
    pub fn has_had_supervisor(&self) -> bool {
        self.head.get(Control::SupervisorPid) != 0
    }

    /// Its pid and pid namespace, unless there has been none, or it has given its lease back.
    pub fn supervisor(&self) -> Option<(u32, u64)> {
        let [lease, pid, namespace] = [
            Control::SupervisorLease,
            Control::SupervisorPid,
            Control::SupervisorNamespace,
        ]
        .map(|it| self.head.get(it));
        (lease != 0 && pid != 0).then_some((pid as u32, namespace))
    }

    /// Says that a supervisor is at work.
    pub fn renew_supervisor_lease(&self, clock: Clock) {
        (self.head).set(Control::SupervisorLease, self.lease_end(clock, LEASE));
    }

    /// The tick at which a supervisor that has not ended last renewed its lease, or 0.
    pub(crate) fn supervised_until(&self) -> u64 {
        (self.head.get(Control::SupervisorLease)).saturating_sub(self.calibration().ticks(LEASE))
    }

    /// Says that the supervisor has stopped.
    pub fn end_supervisor_lease(&self) {
        self.head.set(Control::SupervisorLease, 0);
    }

    /// Whether a supervisor has given a sign of life lately.
    pub fn is_supervised(&self, clock: Clock) -> bool {
        clock.is_before(self.head.get(Control::SupervisorLease))
    }

    /// Wakes the supervisor, and waits until `is_done` holds, the supervisor is gone, or the `timeout` is over.
    /// Returns `is_done()`.
    pub fn ask_supervisor(
        &self,
        clock: Clock,
        timeout: Duration,
        is_done: impl Fn() -> bool,
    ) -> bool {
        self.head.wake_supervisor();
        let mut waited = Duration::ZERO;
        while !is_done() && self.is_supervised(clock) && waited < timeout {
            waited += os::pause();
        }
        fence(Acquire);
        is_done()
    }
}
