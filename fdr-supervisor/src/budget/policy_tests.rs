//! The policy under simulated loads, whose true cost is known.

use std::collections::BTreeSet;
use std::time::Duration;

use super::policy::{Activity, Period, Policy, Profile};

const BUDGET: f64 = 0.05;
const EVENT_COST: f64 = 20.0;

/// A function: its id, the share of own time that recording it adds, and its duration.
type Load = (u32, f64, f64);

struct Simulation {
    policy: Policy,
    random: fastrand::Rng,
    kept: BTreeSet<u32>,
    off: BTreeSet<u32>,
    now: Duration,
    own_time: f64,
    cost: f64,
    switches: usize,
    is_restless: bool,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        Self {
            policy: Policy::new(BUDGET),
            random: fastrand::Rng::with_seed(seed),
            kept: BTreeSet::new(),
            off: BTreeSet::new(),
            now: Duration::ZERO,
            own_time: 0.0,
            cost: 0.0,
            switches: 0,
            is_restless: true,
        }
    }

    fn share(&self, loads: &[Load]) -> f64 {
        let on = loads.iter().filter(|load| !self.off.contains(&load.0));
        on.map(|load| load.1).sum()
    }

    /// Runs one busy thread, up to the end of a trial. Each measurement is off by up to a fifth.
    fn run(&mut self, loads: &[Load], seconds: f64) -> &mut Self {
        let end = self.now + Duration::from_secs_f64(seconds);
        (self.own_time, self.cost, self.switches) = (0.0, 0.0, 0);
        while self.now < end || self.policy.has_trial() {
            let length = Duration::from_millis(if self.is_restless { 5 } else { 100 });
            let own_time = length.as_nanos() as f64 / (1.0 + self.share(loads));
            self.now += length;
            self.own_time += own_time;
            self.cost += own_time * self.share(loads);
            let mut noise = || 0.8 + 0.4 * self.random.f64();
            let on = loads.iter().filter(|load| !self.off.contains(&load.0));
            let activities = on.map(|&(id, share, duration)| Activity {
                id,
                events: share * own_time / EVENT_COST * noise(),
                duration: Some(duration * noise()),
                is_kept: self.kept.contains(&id),
            });
            let decision = self.policy.step(&Period {
                end: self.now,
                own_time,
                event_cost: EVENT_COST,
                activities: activities.collect(),
                ..Period::default()
            });
            assert!(decision.off.iter().all(|&id| self.off.insert(id)));
            assert!(decision.on.iter().all(|id| self.off.remove(id)));
            assert!(self.off.is_disjoint(&self.kept));
            self.switches += decision.off.len() + decision.on.len();
            self.is_restless = decision.off.len() + decision.on.len() > 0;
        }
        self
    }

    fn off(&self) -> Vec<u32> {
        self.off.iter().copied().collect()
    }
}

/// A request, its two steps, a hot leaf, and a short function that seldom runs.
const SERVICE: [Load; 5] = [
    (1, 0.01, 4000.0),
    (2, 0.02, 1500.0),
    (3, 0.04, 300.0),
    (4, 3.0, 10.0),
    (5, 0.0005, 5.0),
];

#[test]
fn short_hot_functions_go_and_outer_and_rare_ones_stay() {
    let mut simulation = Simulation::new(1);
    assert_eq!(simulation.run(&SERVICE, 0.02).off(), [3, 4]);
    assert_eq!(simulation.run(&SERVICE, 60.0).off(), [3, 4]);
    let estimate = simulation.policy.estimate().unwrap();
    assert!((0.027..0.034).contains(&estimate), "{estimate}");
}

#[test]
fn a_program_within_its_budget_is_left_alone() {
    let light = [(1, 0.02, 4000.0), (2, 0.015, 10.0)];
    assert_eq!(Simulation::new(2).run(&light, 60.0).switches, 0);
}

#[test]
fn the_choice_follows_the_load() {
    let mut swapped = SERVICE;
    (swapped[3].1, swapped[4].1) = (SERVICE[4].1, SERVICE[3].1);
    let mut simulation = Simulation::new(3);
    simulation.run(&SERVICE, 3600.0);
    assert!(simulation.run(&swapped, 0.15).off().contains(&5));
    assert_eq!(simulation.run(&swapped, 300.0).off(), [3, 5]);
}

#[test]
fn a_rare_burst_switches_nothing_off() {
    let (calm, burst) = ([SERVICE[0]], [SERVICE[0], (2, 0.3, 10.0)]);
    let mut simulation = Simulation::new(4);
    for _ in 0..10 {
        simulation.run(&calm, 5.0);
        assert_eq!(simulation.run(&burst, 0.1).switches, 0);
    }
}

#[test]
fn kept_functions_stay_and_are_reported_if_they_alone_are_too_much() {
    let mut simulation = Simulation::new(5);
    simulation.kept.insert(3);
    assert_eq!(simulation.run(&SERVICE, 0.5).off(), [1, 2, 4]);
    assert!(!simulation.policy.is_overrun());

    assert_eq!(simulation.policy.keep(|id| id == 4), [4]);
    simulation.off.remove(&4);
    simulation.kept.insert(4);
    assert_eq!(simulation.run(&SERVICE, 0.5).off(), [1, 2]);
    assert!(simulation.policy.is_overrun());
}

#[test]
fn a_recalled_function_stays_off_until_its_trial() {
    let mut simulation = Simulation::new(6);
    let profile = Profile {
        rate: 0.1,
        duration: 10.0,
    };
    simulation.policy.recall(5, profile, Duration::ZERO);
    simulation.off.insert(5);
    let load = [SERVICE[0], SERVICE[4]];
    assert_eq!(simulation.run(&load, 3.0).off(), [5]);
    assert_eq!(simulation.run(&load, 3.0).off(), []);
}

#[test]
fn any_load_settles_at_once_and_keeps_the_budget_with_its_trials() {
    for seed in 0..9 {
        let mut random = fastrand::Rng::with_seed(seed);
        let count = [3, 30, 200][seed as usize % 3];
        let mut power = |low: f64, high: f64| 10f64.powf(low + (high - low) * random.f64());
        let loads: Vec<Load> = (1..=count)
            .map(|id| (id, power(-6.0, 0.5), power(0.5, 5.0)))
            .collect();
        let mut simulation = Simulation::new(seed);
        assert!(simulation.run(&loads, 0.2).share(&loads) <= 1.1 * BUDGET);
        let overhead = simulation.run(&loads, 40.0).cost / simulation.own_time;
        assert!(overhead <= 1.05 * BUDGET, "{seed}: {overhead}");
        // Nothing is off that would have fitted with ease.
        let room = 0.5 * BUDGET - simulation.share(&loads);
        let is_needless = |load: &&Load| simulation.off.contains(&load.0) && load.1 < room;
        assert_eq!(loads.iter().find(is_needless), None, "{seed}");
    }
}

#[test]
fn trials_grow_rare() {
    let mut simulation = Simulation::new(7);
    simulation.run(&SERVICE, 600.0);
    let switches = simulation.run(&SERVICE, 1024.0).switches;
    assert!((8..=20).contains(&switches), "{switches}");
}
