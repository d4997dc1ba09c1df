//! Paces the measuring, and carries out what the policy decides.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::choice::{self, Choice};
use super::meter::Meter;
use super::names::Names;
use super::policy::{Decision, MEASURING, Policy};
use super::sources::{self, Sources};
use super::{BudgetStatus, Plan};
use fdr_ring::pattern::Pattern;
use fdr_ring::toggles::Reason;
use fdr_ring::{Ring, Settings, os};

use crate::context::Context;
use crate::enable_table::EnableTable;

/// The time between two looks after a cut, and during a trial.
const MIN_PERIOD: Duration = Duration::from_millis(5);
/// The bounds of that time in a steady state. It grows beyond the first if measuring would cost too much.
const CALM_PERIOD: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(1));
/// What switching is taken to cost until it has been measured.
const FIRST_SWITCH: Duration = Duration::from_millis(20);

const MAX_SAVE_PERIOD: Duration = Duration::from_secs(10);
/// Functions of the loaded choice that this run has not met are saved again, unless they have piled up.
const MAX_UNMET: usize = 1 << 14;

pub struct Governor {
    ring: Ring<'static>,
    resolver: &'static crate::Names<'static>,
    budget: f64,
    meter: Meter,
    policy: Policy,
    sources: Sources,
    names: Names,
    /// Those of `keep` and of the rules.
    keep: Vec<Pattern>,
    is_kept: HashMap<u32, bool>,
    file: Option<ChoiceFile>,
    start: Instant,
    next_look: Instant,
    /// The last cut or command. Looks are frequent after it, and after the start of a trial.
    last_disturbance: Instant,
    switched: Instant,
    /// What the period has cost so far, in nanoseconds.
    measuring_cost: f64,
    /// The least time that switching has taken. Any more was spent waiting for a CPU.
    quickest_switch: Duration,

    warn: fn(&str),
    warned: Vec<Warning>,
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

/// Each is given once.
#[derive(PartialEq)]
enum Warning {
    Overrun,
    Refusal,
    Unsaved,
}

impl Governor {
    pub fn new(plan: Plan, context: Context) -> Self {
        let (ring, warn) = (context.ring, context.host.warn);
        let start = Instant::now();
        Self {
            ring,
            resolver: context.names,
            budget: plan.budget,
            meter: Meter::new(context),
            policy: Policy::new(plan.budget),
            sources: Sources::new(context, plan.budget),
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
            last_disturbance: start,
            switched: start,
            measuring_cost: 0.0,
            quickest_switch: FIRST_SWITCH,

            warn,
            warned: Vec::new(),
        }
    }

    /// How long [`Self::work`] has nothing to do.
    pub fn rest(&self) -> Duration {
        self.next_look.saturating_duration_since(Instant::now())
    }

    pub fn status(&self) -> BudgetStatus {
        let sources = self.sources.status();
        BudgetStatus {
            sources,
            estimate: self
                .policy
                .estimate()
                .map(|it| it + sources.share + sources.supervisor),
            kept: self.policy.kept_share(),
            functions_off: self.policy.functions_off().count(),
            event_nanoseconds: self.meter.event_cost(),
        }
    }

    /// Takes in a command. It may have added a rule, whose functions come on at once, or changed the load.
    pub fn notice_command(&mut self, table: &mut EnableTable) {
        (self.last_disturbance, self.next_look) = (Instant::now(), Instant::now() + MIN_PERIOD);
        let keep = patterns_to_keep(&self.ring);
        if keep.len() != self.keep.len() {
            self.keep = keep;
            self.is_kept.clear();
            self.read_names(table);
            let is_kept = |id| self.names.is_named_by(id, &self.keep) != Some(false);
            table.set(Reason::Budget, &self.policy.keep(is_kept), true);
        }
    }

    pub fn work(&mut self, table: &mut EnableTable) {
        if !self.rest().is_zero() {
            return;
        }
        let before = os::nanoseconds(libc::CLOCK_THREAD_CPUTIME_ID);
        if self.file.is_some() || !self.keep.is_empty() {
            self.read_names(table);
        }
        let decision = if table.flags().is_paused() {
            self.meter.restart();
            Decision::default()
        } else {
            self.decide()
        };
        self.sources.step(self.meter.total_cpu_time);
        let others = self.sources.status();
        let taken = (others.share + others.supervisor).min(sources::SHARE * self.budget);
        self.policy.set_budget(self.budget - taken);
        let cost = os::nanoseconds(libc::CLOCK_THREAD_CPUTIME_ID).saturating_sub(before);
        self.measuring_cost += cost as f64;
        self.apply(&decision, table);

        self.save();

        let affordable = Duration::from_nanos((cost as f64 / (MEASURING * self.budget)) as u64);
        let calm = affordable.clamp(CALM_PERIOD.0, CALM_PERIOD.1);
        let since = if self.policy.has_trial() {
            self.switched
        } else {
            self.last_disturbance
        };
        self.next_look = Instant::now() + (since.elapsed() / 2).clamp(MIN_PERIOD, calm);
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
            self.last_disturbance = Instant::now();
        }
        if self.policy.is_overrun() {
            let (kept, budget) = (100.0 * self.policy.kept_share(), 100.0 * self.budget);
            self.warn_once(
                Warning::Overrun,
                format_args!(
                    "the overhead budget of {}% cannot be held: the functions that have a rule or are to be kept cost about {kept:.1}% by themselves",
                    budget as f32
                ),
            );
        }
        decision
    }

    /// Whether the function must stay on. One that has no name yet must, since it may turn out to have a rule.
    fn must_keep(&mut self, id: u32) -> bool {
        if id == 0 || self.keep.is_empty() {
            return id == 0;
        }
        let known = self.is_kept.get(&id).copied();
        let found = known.or_else(|| self.names.is_named_by(id, &self.keep));
        if found.is_none() && self.ring.dropped_names() == 0 {
            self.names.invalidate();
        }
        found.is_none_or(|is_kept| *self.is_kept.entry(id).or_insert(is_kept))
    }

    fn apply(&mut self, decision: &Decision, table: &mut EnableTable) {
        if *decision == Decision::default() {
            return;
        }
        let start = Instant::now();
        table.set(Reason::Budget, &decision.off, false);
        table.set(Reason::Budget, &decision.on, true);
        table.settle();
        if let Some(refusal) = table.refusal() {
            self.warn_once(Warning::Refusal, format_args!("{refusal}"));
        }
        self.quickest_switch = self.quickest_switch.min(start.elapsed());
        self.meter.restart();
        self.switched = Instant::now();
    }

    /// Switches off the new functions that the loaded choice names.
    fn read_names(&mut self, table: &mut EnableTable) {
        let mut recalled = Vec::new();
        for id in self.names.update(&self.ring, self.resolver) {
            if let Some(file) = self.file.as_mut().filter(|file| !file.loaded.is_empty())
                && let Some(name) = self.names.stable_name(id)
                && let Some(&profile) = file.loaded.get(&name)
            {
                file.unmet.remove(&name);
                if table.flags().get(id).is_some() && !self.must_keep(id) {
                    self.policy.recall(id, profile, self.start.elapsed());
                    recalled.push(id);
                }
            }
        }
        let decision = Decision {
            off: recalled,
            on: Vec::new(),
        };
        self.apply(&decision, table);
    }

    /// Saves each change soon, since the process may be killed at any time.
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
        if file.unmet.len() > MAX_UNMET && self.start.elapsed() > MAX_SAVE_PERIOD {
            file.unmet.clear();
        }
        let named = |(id, profile)| Some((self.names.stable_name(id)?, profile));
        let mut choice = file.unmet.clone();
        choice.extend(self.policy.functions_off().filter_map(named));
        file.next_saving = now + (self.start.elapsed() / 8).min(MAX_SAVE_PERIOD);
        match choice::save(&file.path, &choice) {
            Ok(()) => file.saved = Some(off),
            Err(cause) => {
                let path = file.path.display().to_string();
                self.warn_once(
                    Warning::Unsaved,
                    format_args!("cannot save the choice to {path}: {cause}"),
                );
            }
        }
    }

    fn warn_once(&mut self, warning: Warning, message: std::fmt::Arguments) {
        if !self.warned.contains(&warning) {
            self.warned.push(warning);
            (self.warn)(&message.to_string());
        }
    }
}

fn patterns_to_keep(ring: &Ring) -> Vec<Pattern> {
    let Settings { keep, rules, .. } = ring.settings();
    let ruled = rules.into_iter().map(|rule| rule.pattern);
    keep.into_iter().chain(ruled).collect()
}
