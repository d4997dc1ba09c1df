//! The start of the ring, which is all that a process maps while it has nothing to record.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use super::entries::{Entries, texts, words_of};
use super::{Word, acquire, store_all};
use crate::os;

/// The words of the control region that come before the settings' text.
#[derive(Clone, Copy)]
pub(super) enum Control {
    Token = 0,
    Attached = 1,
    SettingsBytes = 2,
    /// Odd while the settings are being replaced.
    SettingsVersion = 3,
    EveryProgramJoins = 4,
    /// The futex word on which the supervisor sleeps. It is incremented for each wake-up.
    SupervisorFutex = 5,
    /// The tick until which a supervisor may be counted on.
    SupervisorLease = 6,
    HasPatterns = 7,
    MessagesEnd = 8,
    HasStopped = 9,
    /// 1 once a program has had something to record.
    HasMembers = 10,
    SupervisorPid = 11,
    SupervisorNamespace = 12,
}

/// loom makes every word anew for each of its many runs.
pub(super) const MESSAGE_WORDS: usize = if cfg!(loom) { 0 } else { 4096 };
const MESSAGE: u32 = 1;

/// The header, the control region and the messages.
#[derive(Clone, Copy)]
pub struct Head<'a> {
    pub(super) header: &'a [Word],
    /// Empty in a ring that has no such region.
    pub(super) control: &'a [Word],
    /// Empty in a ring that has no such region.
    pub(super) messages: &'a [Word],
}

impl<'a> Head<'a> {
    pub(super) fn word(&self, field: Control) -> Option<&'a Word> {
        self.control.get(field as usize)
    }

    pub(super) fn get(&self, field: Control) -> u64 {
        self.word(field).map_or(0, acquire)
    }

    pub(super) fn set(&self, field: Control, value: u64) {
        self.word(field).inspect(|word| word.store(value, SeqCst));
    }

    /// Fills in a new ring, before anyone else knows of it.
    pub fn set_up(&self, token: u64, every_program_joins: bool) {
        self.set(Control::Token, token);
        self.set(Control::EveryProgramJoins, every_program_joins.into());
    }

    /// A random number that tells this ring from whatever else may come to have its path.
    pub fn token(&self) -> u64 {
        self.get(Control::Token)
    }

    /// Whether a program without instrumentation has something to record too.
    pub fn every_program_joins(&self) -> bool {
        self.get(Control::EveryProgramJoins) != 0
    }

    /// Counts one more program that has found the ring.
    pub fn count_attached(&self) {
        (self.word(Control::Attached)).inspect(|count| _ = count.fetch_add(1, Relaxed));
    }

    /// How many programs have found the ring.
    pub fn attached(&self) -> u64 {
        self.get(Control::Attached)
    }

    /// Says that a program begins to record.
    pub fn join(&self) {
        if self.get(Control::HasMembers) == 0 {
            self.set(Control::HasMembers, 1);
            self.word(Control::HasMembers)
                .inspect(|word| os::wake(word));
        }
    }

    /// Returns once any program has called [`Self::join`].
    pub fn wait_for_member(&self) {
        while let Some(word) = self.word(Control::HasMembers).filter(|it| acquire(it) == 0) {
            os::wait(word, 0, Duration::from_secs(3600));
        }
    }

    /// Says that an embedded recorder has stopped.
    pub fn stop(&self) {
        self.set(Control::HasStopped, 1);
    }

    /// Whether [`Self::stop`] has been called.
    pub fn has_stopped(&self) -> bool {
        self.get(Control::HasStopped) != 0
    }

    /// Wakes the supervisor.
    pub fn wake_supervisor(&self) {
        if let Some(supervisor_futex) = self.word(Control::SupervisorFutex) {
            supervisor_futex.fetch_add(1, SeqCst);
            os::wake(supervisor_futex);
        }
    }

    /// The futex word that [`Self::wake_supervisor`] increments.
    pub fn supervisor_futex(&self) -> Option<&'a Word> {
        self.word(Control::SupervisorFutex)
    }

    fn message_entries(&self) -> Option<Entries<'a>> {
        Some(Entries::new(
            self.messages,
            self.word(Control::MessagesEnd)?,
        ))
    }

    /// Leaves a warning for the supervisor to show, unless some process has left the same. It is async-signal-safe.
    pub fn post(&self, message: &str) {
        let (Some(entries), message) = (self.message_entries(), [message.as_bytes()]) else {
            return;
        };
        let is_same = |entry: &[Word]| {
            let words = entry[1..].iter().map(|word| word.load(Relaxed));
            words.eq(words_of(&message))
        };
        if !entries.of_kind(MESSAGE).any(is_same)
            && let Some((_, entry)) = entries.reserve(1 + words_of(&message).count())
        {
            store_all(&entry[1..], words_of(&message));
            Entries::finish(entry, MESSAGE);
            self.wake_supervisor();
        }
    }

    /// The warnings of all processes.
    pub fn messages(&self) -> impl Iterator<Item = Vec<u8>> {
        let entries = self.message_entries().into_iter();
        let all = entries.flat_map(|entries| entries.of_kind(MESSAGE));
        all.filter_map(|entry| texts(&entry[1..]).map(|[message]| message))
    }
}
