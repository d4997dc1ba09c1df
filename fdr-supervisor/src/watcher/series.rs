//! One run's numbered snapshots: their names, their reasons and their limits.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use super::pacing::Pacer;
use super::previous_runs::{BY_HAND, BY_RULE, numbered};
use super::rotation::Rotation;
use crate::Names;
use crate::context::Context;
use fdr_ring::Ring;
use fdr_ring::clock::Clock;
use fdr_ring::pattern::Rule;
use fdr_ring::settings::SnapshotSettings;
use fdr_ring::snapshot::{self, Request, SlowCalls};

/// A snapshot on disk.
#[derive(Clone, Debug)]
pub struct Saved {
    /// Where it is.
    pub path: PathBuf,
    /// Why it was taken.
    pub reason: String,
    /// How many slow calls share it; 0 if it was taken by hand.
    pub triggers: usize,
    /// How many of them have lost their start.
    pub cut_short: usize,
}

/// What a watcher did.
#[derive(Debug, Default)]
pub struct Outcome {
    /// In the order of their numbers, without those that the disk budget had no more room for.
    pub saved: Vec<Saved>,
    /// How many snapshots were deleted for the disk budget, those of earlier runs too.
    pub deleted: u64,
    /// How much of the limit on their number the rules have used.
    pub count_used: u64,
    /// How much of the limit on their bytes the rules have used.
    pub bytes_used: u64,
    /// Whether a rule has asked for a snapshot.
    pub was_triggered: bool,
    /// Slow calls that are in no snapshot's list.
    pub missed_triggers: u64,
    /// Those of them that were slow only because of our own work.
    pub self_inflicted: u64,
    /// Whether the limit on the number of snapshots was reached.
    pub is_out_of_snapshots: bool,
    /// Whether a snapshot did not fit in the limit on their bytes.
    pub is_out_of_bytes: bool,
}

pub struct Series {
    ring: Ring<'static>,
    clock: Clock,
    names: &'static Names<'static>,
    /// What the snapshots are numbered after.
    log: PathBuf,
    /// What is left of the rules' limits.
    count_left: u64,
    bytes_left: u64,
    rotation: Option<Rotation>,
    pacer: Arc<Pacer>,
    number: u64,
    warn: Option<fn(&str)>,
    outcome: Outcome,
}

impl Series {
    pub fn new(context: Context, settings: SnapshotSettings, pacer: Arc<Pacer>) -> Self {
        let Context {
            ring,
            clock,
            names,
            host,
            ..
        } = context;
        let (rotation, highest) = (settings.disk_budget)
            .map(|budget| Rotation::resume(&settings.path, budget))
            .unzip();
        let mut series = Self {
            ring,
            clock,
            names,
            count_left: settings.count_limit(),
            bytes_left: settings.bytes_limit(),
            log: settings.path,
            rotation,
            pacer,
            number: highest.unwrap_or(0).wrapping_add(1),
            warn: Some(host.warn),
            outcome: Outcome::default(),
        };
        series.check_limits();
        series
    }

    fn check_limits(&mut self) -> bool {
        self.outcome.is_out_of_snapshots = self.count_left == 0;
        let is_within = !self.outcome.is_out_of_snapshots && !self.outcome.is_out_of_bytes;
        if !is_within {
            self.ring.close_triggers();
        }
        is_within
    }

    /// Each snapshot has its slowest call in one piece, which may take several.
    pub fn save(&mut self, slow: SlowCalls) {
        let mut next = Some(slow);
        while let Some(mut slow) = next {
            next = slow.split_at_gap();
            self.save_one(&slow);
        }
    }

    fn save_one(&mut self, slow: &SlowCalls) {
        self.outcome.was_triggered = true;
        let bytes = self.check_limits().then(|| {
            // A failure counts too, or a full disk would be tried for ever.
            self.count_left -= 1;
            self.outcome.count_used += 1;
            self.write(self.reason(slow), slow, self.bytes_left)
        });
        match bytes.flatten() {
            Some(bytes) => {
                self.bytes_left = self.bytes_left.saturating_sub(bytes);
                self.outcome.bytes_used += bytes;
            }
            None => self.ring.count_missed_triggers(slow.calls.len() as u64),
        }
        self.check_limits();
    }

    /// Only the disk budget applies. The other limits do not: they are there for rules that fire too often.
    pub fn save_by_hand(&mut self) {
        self.write(BY_HAND.into(), &SlowCalls::default(), u64::MAX);
    }

    fn reason(&self, slow: &SlowCalls) -> String {
        let slowest = slow.calls.iter().max_by_key(|call| call.ticks());
        slowest.map_or(BY_RULE.into(), |call| {
            let rule = self
                .ring
                .settings()
                .rules
                .get(call.trigger.rule as usize)
                .map(Rule::to_string)
                .unwrap_or_default();
            let took = self.ring.calibration().duration(call.ticks());
            match slow.calls.len() {
                1 if slow.are_unfinished => {
                    format!("{BY_RULE}{rule}: a call was still open after {took:.1?}")
                }
                count if slow.are_unfinished => {
                    format!("{BY_RULE}{rule}: {count} calls were still open, one after {took:.1?}")
                }
                1 => format!("{BY_RULE}{rule}: a call took {took:.1?}"),
                count => format!("{BY_RULE}{rule}: the slowest of {count} calls took {took:.1?}"),
            }
            .replace('µ', "u")
        })
    }

    /// Returns the snapshot's size.
    fn write(&mut self, reason: String, slow: &SlowCalls, room: u64) -> Option<u64> {
        // Whatever has such a name by now is somebody else's.
        while numbered(&self.log, self.number).symlink_metadata().is_ok() {
            self.number = self.number.wrapping_add(1);
        }
        let path = numbered(&self.log, self.number);
        let is_first = self.outcome.bytes_used == 0;
        let mut write = |side_records_from| {
            self.pacer.pace(|pause| {
                snapshot::reap_and_recalibrate(&self.ring, self.clock);
                let request = Request::new(&reason, self.names)
                    .pausing(pause)
                    .of_live_process()
                    .for_calls(slow)
                    .side_records_from(side_records_from)
                    .within(room);
                self.rotation.iter_mut().for_each(Rotation::refresh);
                let mut make_room = |bytes| {
                    pause();
                    (self.rotation.as_mut()).map_or(Ok(()), |rotation| rotation.make_room(bytes))
                };
                snapshot::write_file_making_room(&self.ring, &request, &path, &mut make_room)
            })
        };
        // What the rule has turned on must not cost it its snapshots, so that is cut to the calls, and then left out.
        let never_fits = |error: &std::io::Error| {
            let kind = error.kind();
            error.raw_os_error().is_none()
                && (kind == ErrorKind::FileTooLarge || kind == ErrorKind::QuotaExceeded && is_first)
        };
        let mut written = write(None);
        let first_start = slow.calls.iter().map(|call| call.trigger.start).min();
        for from in [first_start.unwrap_or(0), u64::MAX] {
            if written.as_ref().is_err_and(never_fits) {
                written = write(Some(from));
            }
        }
        if let Some(rotation) = &mut self.rotation {
            // The list must not grow for as long as the program runs.
            let gone = self.outcome.saved.len().saturating_sub(rotation.count());
            self.outcome.saved.drain(..gone);
            if written.is_ok() {
                rotation.add(path.clone());
            }
        }
        match written {
            Ok(_) => {
                let bytes = fs::metadata(&path).map_or(0, |found| found.len());
                // No ring holds all of a call that never ends.
                let ended = slow.calls.iter().filter(|_| !slow.are_unfinished);
                let cut_short = ended.filter(|call| call.is_cut_short).count();
                self.outcome.saved.push(Saved {
                    path,
                    reason,
                    triggers: slow.calls.len(),
                    cut_short,
                });
                self.number = self.number.wrapping_add(1);
                return Some(bytes);
            }
            Err(error)
                if error.kind() == ErrorKind::QuotaExceeded && error.raw_os_error().is_none() =>
            {
                self.outcome.is_out_of_bytes = true;
            }
            Err(error) => {
                if let Some(warn) = self.warn.take() {
                    warn(&format!(
                        "cannot write the snapshot {}: {error}",
                        path.display()
                    ));
                }
            }
        }
        None
    }

    pub fn finish(self) -> Outcome {
        Outcome {
            missed_triggers: self.ring.missed_triggers(),
            deleted: self.rotation.as_ref().map_or(0, Rotation::deleted),
            ..self.outcome
        }
    }
}
