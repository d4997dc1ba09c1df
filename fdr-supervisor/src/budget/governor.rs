//! Paces the measuring, and carries out what the policy decides.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::choice::{self, Choice};
use super::meter::Meter;
use super::names::Names;
use super::policy::{Decision, MEASURING, Policy};
use super::{Plan, Standing};
use fdr_ring::pattern::Pattern;
use fdr_ring::switches::Reason;
use fdr_ring::{Ring, Settings, os};

use crate::board::Board;
use crate::supervisor::Context;

/// The time between two looks after a cut, and during a trial.
const SHORTEST_PERIOD: Duration = Duration::from_millis(5);
/// That once all is calm. It grows up to the second if measuring would cost too much.
const CALM_PERIOD: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(1));
/// What switching is taken to cost until it has been measured.
const FIRST_SWITCH: Duration = Duration::from_millis(20);

const LONGEST_UNSAVED: Duration = Duration::from_secs(10);
/// Functions of the loaded choice that this run has not met are saved again, unless they have piled up.
const MAX_UNMET: usize = 1 << 14;

pub struct Governor {
    ring: Ring<'static>,
    resolver: &'static crate::Names<'static>,
    budget: f64,
    meter: Meter,
    policy: Policy,
    names: Names,
    /// Those of `keep` and of the rules.
    keep: Vec<Pattern>,
    is_kept: HashMap<u32, bool>,
    file: Option<ChoiceFile>,
    start: Instant,
    next_look: Instant,
    /// The last cut or command. Looks are frequent after it, and after the start of a trial.
    unrest: Instant,
    switched: Instant,
    /// What the period has cost so far, in nanoseconds.
    measuring_cost: f64,
    /// The least time that switching has taken. Any more was spent waiting for a CPU.
    quickest_switch: Duration,

    tell: fn(&str),
    told: Vec<Complaint>,
}

struct ChoiceFile {
    path: PathBuf,
    loaded: Choice,
    /// The part of that whose functions have not turned up.
    unmet: Choice,
    /// The functions that were off at the last saving.
    saved: Option<Vec<u32>>,
    next_saving: Instant,
}

/// Each is told once.
#[derive(PartialEq)]
enum Complaint {
    Overrun,
    Refusal,
    Unsaved,
}

impl Governor {
    pub fn new(plan: Plan, context: Context) -> Self {
        let (ring, tell) = (context.ring, context.host.tell);
        let start = Instant::now();
        Self {
            ring,
            resolver: context.names,
            budget: plan.budget,
            meter: Meter::new(context),
            policy: Policy::new(plan.budget),
            names: Names::default(),
            keep: patterns_to_keep(&ring),
            is_kept: HashMap::new(),
            file: plan.saved.map(|(path, loaded)| ChoiceFile {
                path,
                unmet: loaded.clone(),
                loaded,
                saved: None,
                next_saving: start,
            }),
            start,
            next_look: start,
            unrest: start,
            switched: start,
            measuring_cost: 0.0,
            quickest_switch: FIRST_SWITCH,

            tell,
            told: Vec::new(),
        }
    }

    /// How long [`Self::work`] has nothing to do.
    pub fn rest(&self) -> Duration {
        self.next_look.saturating_duration_since(Instant::now())
    }

    pub fn standing(&self) -> Standing {
        Standing {
            estimate: self.policy.estimate(),
            kept: self.policy.kept_share(),
            functions_off: self.policy.functions_off().count(),
            event_nanoseconds: self.meter.event_cost(),
        }
    }

    /// Takes in a command. It may have added a rule, whose functions come on at once, or changed the load.
    pub fn notice_command(&mut self, board: &mut Board) {
        (self.unrest, self.next_look) = (Instant::now(), Instant::now() + SHORTEST_PERIOD);
        let keep = patterns_to_keep(&self.ring);
        if keep.len() != self.keep.len() {
            self.keep = keep;
            self.is_kept.clear();
            self.read_names(board);
            let is_kept = |id| self.names.is_named_by(id, &self.keep) != Some(false);
            board.set(Reason::Budget, &self.policy.keep(is_kept), true);
        }
    }

    pub fn work(&mut self, board: &mut Board) {
        if !self.rest().is_zero() {
            return;
        }
        let before = os::nanoseconds(libc::CLOCK_THREAD_CPUTIME_ID);
        if self.file.is_some() || !self.keep.is_empty() {
            self.read_names(board);
        }
        let decision = if board.flags().is_paused() {
            self.meter.restart();
            Decision::default()
        } else {
            self.decide()
        };
        let cost = os::nanoseconds(libc::CLOCK_THREAD_CPUTIME_ID).saturating_sub(before);
        self.measuring_cost += cost as f64;
        self.carry_out(&decision, board);

        self.save();

        let affordable = Duration::from_nanos((cost as f64 / (MEASURING * self.budget)) as u64);
        let calm = affordable.clamp(CALM_PERIOD.0, CALM_PERIOD.1);
        let since = if self.policy.has_trial() {
            self.switched
        } else {
            self.unrest
        };
        self.next_look = Instant::now() + (since.elapsed() / 2).clamp(SHORTEST_PERIOD, calm);
    }

    fn decide(&mut self) -> Decision {
        let Some(mut period) = self.meter.look() else {
            return Decision::default();
        };
        for activity in &mut period.activities {
            activity.is_kept = self.must_keep(activity.id);
        }
        period.end = self.start.elapsed();
        period.measuring_cost = std::mem::take(&mut self.measuring_cost);
        period.switching_cost = self.quickest_switch.as_nanos() as f64;
        let had_trial = self.policy.has_trial();
        let decision = self.policy.step(&period);
        if !had_trial && !decision.off.is_empty() {
            self.unrest = Instant::now();
        }
        if self.policy.is_overrun() {
            let (kept, budget) = (100.0 * self.policy.kept_share(), 100.0 * self.budget);
            self.complain(
                Complaint::Overrun,
                format_args!(
                    "the overhead budget of {}% cannot be held: the functions that have a rule or are to be kept cost about {kept:.1}% by themselves",
                    budget as f32
                ),
            );
        }
        decision
    }

    /// One that has no name yet may turn out to have a rule.
    fn must_keep(&mut self, id: u32) -> bool {
        if id == 0 || self.keep.is_empty() {
            return id == 0;
        }
        let known = self.is_kept.get(&id).copied();
        let found = known.or_else(|| self.names.is_named_by(id, &self.keep));
        if found.is_none() && self.ring.dropped_names() == 0 {
            self.names.doubt();
        }
        found.is_none_or(|is_kept| *self.is_kept.entry(id).or_insert(is_kept))
    }

    fn carry_out(&mut self, decision: &Decision, board: &mut Board) {
        if *decision == Decision::default() {
            return;
        }
        let start = Instant::now();
        board.set(Reason::Budget, &decision.off, false);
        board.set(Reason::Budget, &decision.on, true);
        board.settle();
        if let Some(refusal) = board.refusal() {
            self.complain(Complaint::Refusal, format_args!("{refusal}"));
        }
        self.quickest_switch = self.quickest_switch.min(start.elapsed());
        self.meter.restart();
        self.switched = Instant::now();
    }

    /// Switches off the new functions that the loaded choice names.
    fn read_names(&mut self, board: &mut Board) {
        let mut recalled = Vec::new();
        for id in self.names.update(&self.ring, self.resolver) {
            if let Some(file) = self.file.as_mut().filter(|file| !file.loaded.is_empty())
                && let Some(name) = self.names.lasting(id)
                && let Some(&profile) = file.loaded.get(&name)
            {
                file.unmet.remove(&name);
                if board.flags().get(id).is_some() && !self.must_keep(id) {
                    self.policy.recall(id, profile, self.start.elapsed());
                    recalled.push(id);
                }
            }
        }
        let decision = Decision {
            off: recalled,
            on: Vec::new(),
        };
        self.carry_out(&decision, board);
    }

    /// Saves each change soon, since the process may end without a word.
    fn save(&mut self) {
        let now = Instant::now();
        let is_due = |file: &&mut ChoiceFile| now >= file.next_saving && !self.policy.has_trial();
        let Some(file) = self.file.as_mut().filter(is_due) else {
            return;
        };
        let off: Vec<u32> = self.policy.functions_off().map(|(id, _)| id).collect();
        if file.saved.as_ref() == Some(&off) || self.policy.estimate().is_none() {
            return;
        }
        if file.unmet.len() > MAX_UNMET && self.start.elapsed() > LONGEST_UNSAVED {
            file.unmet.clear();
        }
        let named = |(id, profile)| Some((self.names.lasting(id)?, profile));
        let mut choice = file.unmet.clone();
        choice.extend(self.policy.functions_off().filter_map(named));
        file.next_saving = now + (self.start.elapsed() / 8).min(LONGEST_UNSAVED);
        match choice::save(&file.path, &choice) {
            Ok(()) => file.saved = Some(off),
            Err(cause) => {
                let path = file.path.display().to_string();
                self.complain(
                    Complaint::Unsaved,
                    format_args!("cannot save the choice to {path}: {cause}"),
                );
            }
        }
    }

    fn complain(&mut self, complaint: Complaint, message: std::fmt::Arguments) {
        if !self.told.contains(&complaint) {
            self.told.push(complaint);
            (self.tell)(&message.to_string());
        }
    }
}

fn patterns_to_keep(ring: &Ring) -> Vec<Pattern> {
    let Settings { keep, rules, .. } = ring.settings();
    let ruled = rules.into_iter().map(|rule| rule.pattern);
    keep.into_iter().chain(ruled).collect()
}
