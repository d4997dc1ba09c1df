//! Decides which functions are off. It reads no clock and no ring, so the same periods give the same switches.
//!
//! Times are in nanoseconds. Rates and shares are per unit of the program's *own* time, which is what
//! it would have taken unrecorded. So a function's share stays the same when others are switched.

use std::collections::BTreeMap;
use std::time::Duration;

/// The own time over which rates are averaged, and for which unused budget is saved up.
const AVERAGING_WINDOW: f64 = 1e9;

// Parts of the budget.
/// What the functions that are on may use. The rest pays for measuring and for trials.
const LIMIT: f64 = 0.9;
/// What a cut leaves them, so that noise causes no other.
const TARGET: f64 = 0.75;
/// For the rarest functions, however short they are.
const RARE: f64 = 0.1;
/// What measuring should keep to.
pub const MEASURING: f64 = 0.05;
/// A period above this is a new load, for which the averages are no guide.
const SURGE: f64 = 2.0;
/// What the functions of one trial are expected to cost while it lasts, unless there is only one.
const TRIAL: f64 = 4.0;

const MAX_ON_TRIAL: usize = 64;
const FIRST_WAIT: Duration = Duration::from_secs(1);
const MAX_WAIT: Duration = Duration::from_secs(256);
/// A function on trial takes another's place only if it is better by this factor.
const HYSTERESIS: f64 = 2.0;
/// For so much own time the kept functions must exceed the budget before that is believed.
const EXCESS_TIME: f64 = 20e6;

/// What one function did in a period.
#[derive(Clone, Copy, Debug)]
pub struct Activity {
    pub id: u32,
    pub events: f64,
    /// The own time of a typical call, with its callees, if one was seen to end.
    pub duration: Option<f64>,
    /// Whether it must stay on.
    pub is_kept: bool,
}

/// What was measured since the last step.
#[derive(Clone, Debug, Default)]
pub struct Period {
    /// The age of the recording at its end.
    pub end: Duration,
    /// More than 0.
    pub own_time: f64,
    pub event_cost: f64,
    pub measuring_cost: f64,
    /// What toggling functions once costs. A trial does it twice.
    pub switching_cost: f64,
    pub activities: Vec<Activity>,
}

/// What is remembered of a function that is off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Profile {
    /// Events per nanosecond.
    pub rate: f64,
    /// The nanoseconds of a typical call.
    pub duration: f64,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Decision {
    pub off: Vec<u32>,
    pub on: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Kept,
    On,
    /// On for one period, to see whether it has cooled down.
    OnTrial,
    Off,
}

struct Function {
    state: State,
    /// Its events, and the own time in which it was on. Both fade.
    events: f64,
    watched: f64,
    /// Infinite until a call has ended.
    duration: f64,
    /// When it last went off or on.
    since: Duration,
    /// How long it stays off, or last did.
    wait: Duration,
}

impl Function {
    fn rate(&self) -> f64 {
        self.events / self.watched.max(1.0)
    }

    fn is_free(&self) -> bool {
        matches!(self.state, State::On | State::OnTrial)
    }

    fn hysteresis(&self) -> f64 {
        if self.state == State::On {
            HYSTERESIS
        } else {
            1.0
        }
    }
}

#[derive(Default)]
pub struct Policy {
    budget: f64,
    event_cost: f64,
    functions: BTreeMap<u32, Function>,
    /// All own time so far, faded.
    watched: f64,
    /// What measuring has cost, and the functions that ran although they were off. It fades too.
    other_cost: f64,
    /// Budget that the functions have not used. It lets a rare burst pass, which may be the very call to explain.
    savings: f64,
    /// What is left for trials. One may overdraw it, and the next then waits.
    credit: f64,
    last_trial: Duration,
    excess_time: f64,
}

impl Policy {
    pub fn new(budget: f64) -> Self {
        Self {
            budget,
            ..Self::default()
        }
    }

    /// Says what is left for the functions.
    pub fn set_budget(&mut self, budget: f64) {
        self.budget = budget;
    }

    /// The overhead at present, trials aside.
    pub fn estimate(&self) -> Option<f64> {
        let functions = self.share_of(&[State::Kept, State::On]);
        (self.watched > 0.0).then(|| functions + self.other_cost / self.watched)
    }

    pub fn kept_share(&self) -> f64 {
        self.share_of(&[State::Kept])
    }

    /// Whether the functions that must stay on exceed the budget by themselves.
    pub fn is_overrun(&self) -> bool {
        self.excess_time >= EXCESS_TIME
    }

    /// Whether the next period should be short, because some functions are on trial.
    pub fn has_trial(&self) -> bool {
        (self.functions.values()).any(|function| function.state == State::OnTrial)
    }

    pub fn functions_off(&self) -> impl Iterator<Item = (u32, Profile)> {
        let off = (self.functions.iter()).filter(|(_, function)| function.state == State::Off);
        off.map(|(&id, function)| {
            let (rate, duration) = (function.rate(), function.duration);
            (id, Profile { rate, duration })
        })
    }

    /// Takes a function as off, because an earlier run found it so.
    pub fn recall(&mut self, id: u32, profile: Profile, now: Duration) {
        let function = Function {
            state: State::Off,
            events: profile.rate * AVERAGING_WINDOW,
            watched: AVERAGING_WINDOW,
            duration: profile.duration,
            since: now,
            wait: 4 * FIRST_WAIT,
        };
        self.functions.insert(id, function);
    }

    /// Keeps the known functions that `is_kept` names, and returns those of them that were off.
    pub fn keep(&mut self, mut is_kept: impl FnMut(u32) -> bool) -> Vec<u32> {
        let kept = self.functions.iter_mut().filter(|(id, _)| is_kept(**id));
        kept.filter_map(|(&id, function)| {
            (std::mem::replace(&mut function.state, State::Kept) == State::Off).then_some(id)
        })
        .collect()
    }

    pub fn step(&mut self, period: &Period) -> Decision {
        self.event_cost = period.event_cost;
        let had_trial = self.has_trial();
        let is_spent = self.account(period);
        self.excess_time = if self.kept_share() > self.budget {
            self.excess_time + period.own_time
        } else {
            0.0
        };

        let mut decision = Decision::default();
        let share = self.share_of(&[State::Kept, State::On, State::OnTrial]);
        if (is_spent || had_trial) && share > LIMIT * self.budget {
            decision.off = self.over_budget(is_spent);
        }
        for id in &decision.off {
            self.functions.entry(*id).and_modify(|function| {
                let has_relapsed = period.end.saturating_sub(function.since) < 8 * function.wait;
                let wait = function.wait * 2 * u32::from(has_relapsed);
                function.wait = wait.clamp(FIRST_WAIT, MAX_WAIT);
                (function.state, function.since) = (State::Off, period.end);
            });
        }
        self.functions.retain(|_, function| {
            if function.state == State::OnTrial {
                function.state = State::On;
            }
            let is_backoff_over = period.end.saturating_sub(function.since) >= 8 * function.wait;
            !(function.state == State::On && function.events < 0.01 && is_backoff_over)
        });
        if decision.off.is_empty()
            && self.credit > 0.0
            && period.end >= self.last_trial + FIRST_WAIT
        {
            decision.on = self.begin_trial(period.end);
        }
        decision
    }

    fn share(&self, function: &Function) -> f64 {
        function.rate() * self.event_cost
    }

    fn share_of(&self, states: &[State]) -> f64 {
        let chosen = (self.functions.values()).filter(|function| states.contains(&function.state));
        chosen.fold(0.0, |sum, function| sum + self.share(function))
    }

    /// Pays for a period, and takes it into the averages. Returns whether the savings did not suffice.
    fn account(&mut self, period: &Period) -> bool {
        let (mut steady, mut tried, mut while_off) = (0.0, 0.0, 0.0);
        for activity in &period.activities {
            *match self.functions.get(&activity.id).map(|it| it.state) {
                Some(State::OnTrial) => &mut tried,
                Some(State::Off) => &mut while_off,
                _ => &mut steady,
            } += activity.events * period.event_cost;
        }
        let (earned, max) = (
            self.budget * period.own_time,
            self.budget * AVERAGING_WINDOW,
        );
        // A program that is nearly idle is not slowed by our looking at it.
        let measuring = period.measuring_cost.min(MEASURING * earned);
        let switching = if self.has_trial() {
            2.0 * period.switching_cost
        } else {
            0.0
        };
        let left = (1.0 - LIMIT) * earned - measuring - tried - switching;
        self.credit = (self.credit + left).min((1.0 - LIMIT) * max);
        let savings = self.savings + LIMIT * earned - steady;
        self.savings = savings.clamp(0.0, LIMIT * max);

        let decay = if savings < 0.0 && steady > SURGE * earned {
            0.0
        } else {
            AVERAGING_WINDOW / (AVERAGING_WINDOW + period.own_time)
        };
        self.watched = self.watched * decay + period.own_time;
        self.other_cost = self.other_cost * decay + measuring + while_off;
        for function in (self.functions.values_mut()).filter(|it| it.state != State::Off) {
            function.events *= decay;
            function.watched = function.watched * decay + period.own_time;
        }
        period.activities.iter().for_each(|it| self.learn(it));
        savings < 0.0
    }

    fn learn(&mut self, activity: &Activity) {
        let function = self.functions.entry(activity.id).or_insert(Function {
            state: State::On,
            events: 0.0,
            watched: self.watched,
            duration: f64::INFINITY,
            since: Duration::ZERO,
            wait: Duration::ZERO,
        });
        match (function.state, activity.is_kept) {
            (State::Off, _) => return,
            (_, true) => function.state = State::Kept,
            (State::Kept, false) => function.state = State::On,
            _ => {}
        }
        function.events += activity.events;
        if let Some(duration) = activity.duration {
            let weight = activity.events / function.events.max(f64::MIN_POSITIVE);
            function.duration = if function.duration.is_finite() {
                function.duration + weight * (duration - function.duration)
            } else {
                duration
            };
        }
    }

    /// The functions that do not fit the budget. The rarest get their share first, and then the longest, since a
    /// caller takes longer than what it calls.
    fn over_budget(&self, is_spent: bool) -> Vec<u32> {
        let mut free: Vec<_> = (self.functions.iter().filter(|(_, it)| it.is_free())).collect();
        let rarity = |function: &Function| self.share(function) / function.hysteresis();
        free.sort_by(|a, b| rarity(a.1).total_cmp(&rarity(b.1)));
        let mut rare = 0.0;
        free.retain(|(_, function)| {
            let with_it = rare + self.share(function);
            let fits = with_it <= RARE * self.budget;
            rare = if fits { with_it } else { rare };
            !fits
        });

        let length = |function: &Function| function.duration * function.hysteresis();
        free.sort_by(|a, b| length(b.1).total_cmp(&length(a.1)));
        let mut used = self.kept_share() + rare;
        free.retain(|(_, function)| {
            let share = self.share(function);
            // A failed trial is no reason to cut others.
            let is_settled = function.state == State::On && !is_spent;
            let fits = used + share <= LIMIT * self.budget
                && (is_settled || used + share / 2.0 <= TARGET * self.budget);
            used += if fits { share } else { 0.0 };
            !fits
        });
        free.into_iter().map(|(&id, _)| id).collect()
    }

    /// Switches on some of those that have waited the longest.
    fn begin_trial(&mut self, now: Duration) -> Vec<u32> {
        let due = |function: &Function| function.since + function.wait;
        let mut waiting: Vec<_> = (self.functions.iter_mut())
            .filter(|(_, function)| function.state == State::Off && due(function) <= now)
            .collect();
        waiting
            .sort_by(|(_, a), (_, b)| due(a).cmp(&due(b)).then(b.duration.total_cmp(&a.duration)));
        let (mut chosen, mut expected) = (Vec::new(), 0.0);
        for (&id, function) in waiting {
            let with_it = expected + function.rate() * self.event_cost;
            if chosen.is_empty() || chosen.len() < MAX_ON_TRIAL && with_it <= TRIAL * self.budget {
                (function.state, function.since) = (State::OnTrial, now);
                (function.events, function.watched) = (0.0, 0.0);
                (expected, self.last_trial) = (with_it, now);
                chosen.push(id);
            }
        }
        chosen
    }
}
