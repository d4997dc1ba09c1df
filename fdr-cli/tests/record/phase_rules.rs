//! Phases at explicit times, from the Rust API through a log to the analysis and the commands.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use fdr_analysis::phases::{Cycle, Phases};
use fdr_indexer::{Filter, Log};
use fdr_writer::phases::{self, Error, Kind, MAX_DEPTH};
use fdr_writer::{Config, scope};
use pretty_assertions::assert_eq;
use serde_json::{Value, json};

use crate::support::Scratch;

thread_local! {
    static TICK: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

/// A ring with 64 slots for open phases and 447 places for ended ones, on a clock of nanoseconds.
fn start() {
    let config = Config::new()
        .size(256 << 10)
        .clock(|| TICK.get(), 1_000_000_000);
    config.try_start().unwrap();
}

/// The log of `program`, which has the process's one recorder to itself.
fn recorded(program: impl FnOnce()) -> Vec<u8> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    fdr_writer::stop();
    start();
    program();
    let mut bytes = Vec::new();
    fdr_writer::snapshot_to(&mut bytes).unwrap();
    fdr_writer::stop();
    bytes
}

fn log_of(program: impl FnOnce()) -> Log {
    Log::from_bytes("log", recorded(program)).unwrap()
}

/// `cycle@1` begins a cycle of that name at tick 1, and `8` ends the innermost. Names that start
/// with `p` are pauses, and the rest concurrent.
fn play(script: &str) {
    let mut open = Vec::new();
    for word in script.split_whitespace() {
        let Some((name, tick)) = word.split_once('@') else {
            phases::end_at(open.pop().unwrap(), word.parse().unwrap()).unwrap();
            continue;
        };
        let kind = match name {
            _ if name.starts_with("cycle") => Kind::Cycle,
            _ if name.starts_with('p') => Kind::Pause,
            _ => Kind::Concurrent,
        };
        phases::begin_at(kind, name, tick.parse().unwrap()).unwrap();
        open.push(kind);
    }
}

fn on_thread(work: impl FnOnce() + Send) {
    std::thread::scope(|threads| threads.spawn(work).join().unwrap());
}

/// Each phase as `level name start-end`, with a `?` if it is unfinished.
fn told(cycle: &Cycle<'_>) -> String {
    let phases = cycle.phases.iter().map(|phase| {
        let doubt = if phase.unfinished { "?" } else { "" };
        format!(
            "{} {} {}-{}{doubt}",
            phase.level, phase.name, phase.start_tick, phase.end_tick
        )
    });
    phases.collect::<Vec<_>>().join(", ")
}

fn all_told(log: &Log) -> Vec<String> {
    let phases = Phases::of(log);
    phases
        .cycles
        .iter()
        .map(|cycle| format!("{}: {}", cycle.name, told(cycle)))
        .collect()
}

fn in_folder(log: &[u8]) -> Scratch {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("log"), log).unwrap();
    scratch
}

fn json_of(scratch: &Scratch, line: &str) -> Value {
    serde_json::from_str(&scratch.ok(line).stdout).unwrap()
}

/// The figures are the same inside a cycle and outside any.
#[track_caller]
fn check(script: &str, sum: u64, longest: u64, phases: &str) {
    let log = log_of(|| play(&format!("cycle@1 {script} 20")));
    let [cycle] = &Phases::of(&log).cycles[..] else {
        panic!("not one cycle")
    };
    assert_eq!(
        (
            cycle.sum_of_pauses(),
            cycle.longest_pause(),
            told(cycle).as_str()
        ),
        (sum, longest, phases)
    );
    assert_eq!(
        (cycle.start_tick, cycle.end_tick, cycle.missing_phases),
        (1, 20, 0)
    );

    let log = log_of(|| play(script));
    let loose = Phases::of(&log);
    assert_eq!(
        (loose.pauses().sum(), loose.pauses().longest()),
        (sum, longest)
    );
    assert_eq!(
        loose.cycles.iter().map(told).collect::<Vec<_>>().join(", "),
        phases
    );
    assert!(
        loose
            .cycles
            .iter()
            .all(|cycle| cycle.implicit && cycle.missing_phases == 0)
    );
}

#[test]
fn one_pause() {
    check("p@2 8", 6, 6, "0 p 2-8");
}

#[test]
fn two_pauses() {
    check("p1@2 3 p2@4 6", 3, 2, "0 p1 2-3, 0 p2 4-6");
}

#[test]
fn pauses_inside_one_another_count_once() {
    check(
        "p@2 p1@3 p2@4 p3@5 6 7 8 9",
        7,
        7,
        "0 p 2-9, 1 p1 3-8, 2 p2 4-7, 3 p3 5-6",
    );
}

#[test]
fn a_pause_that_holds_four() {
    check(
        "p@2 p1@3 4 p2@5 6 p3@7 8 p4@9 10 11",
        9,
        9,
        "0 p 2-11, 1 p1 3-4, 1 p2 5-6, 1 p3 7-8, 1 p4 9-10",
    );
}

#[test]
fn a_pause_that_holds_a_tree() {
    let phases =
        "0 p 2-17, 1 p1 3-8, 2 p11 4-5, 2 p12 6-7, 1 p2 9-14, 2 p21 10-11, 2 p22 12-13, 1 p3 15-16";
    check(
        "p@2 p1@3 p11@4 5 p12@6 7 8 p2@9 p21@10 11 p22@12 13 14 p3@15 16 17",
        15,
        15,
        phases,
    );
}

#[test]
fn a_cycle_is_longer_than_its_pause() {
    let scratch = in_folder(&recorded(|| play("cycle@1 p@2 4 5")));
    let report = json_of(&scratch, "fdr phases --strict -f json log");
    let cycle = &report["cycles"][0];
    let figures = [
        "name",
        "start_ns",
        "end_ns",
        "sum_of_pauses_ns",
        "longest_pause_ns",
    ]
    .map(|key| &cycle[key]);
    assert_eq!(json!(figures), json!(["cycle", 0, 4, 2, 2]));
    let pause = json!({"name": "p", "level": 0, "kind": "pause", "start_ns": 1, "end_ns": 3,
                       "unfinished": false, "counted": true});
    assert_eq!(cycle["phases"], json!([pause]));
}

#[test]
fn a_concurrent_phase_never_counts() {
    check("c@2 8", 0, 0, "0 c 2-8");
}

#[test]
fn a_pause_in_a_concurrent_phase_counts() {
    check("c@2 p@3 5 8", 2, 2, "0 c 2-8, 1 p 3-5");
}

#[test]
fn a_pause_stays_inside_another_through_concurrent_phases_and_cycles() {
    check("p@2 c@3 p2@4 5 6 7", 5, 5, "0 p 2-7, 1 c 3-6, 2 p2 4-5");
    let log = log_of(|| play("cycle1@1 p1@2 cycle2@3 p2@4 5 6 7 cycle3@8 p3@9 11 12 13"));
    assert_eq!(
        all_told(&log),
        ["cycle1: 0 p1 2-7", "cycle2: 0 p2 4-5", "cycle3: 0 p3 9-11"]
    );
    assert_eq!(Phases::of(&log).pauses().sum(), 7);
}

#[test]
fn phases_that_begin_together_keep_their_order() {
    check("p@2 p1@2 2 p2@2 2 2", 0, 0, "0 p 2-2, 1 p1 2-2, 1 p2 2-2");
}

#[test]
fn too_deep_a_phase_is_counted_and_upsets_no_other() {
    let log = log_of(|| {
        for tick in 0..40 {
            let outcome = if tick < MAX_DEPTH as u64 {
                Ok(())
            } else {
                Err(Error::TooDeep)
            };
            assert_eq!(phases::begin_at(Kind::Pause, "p", tick), outcome);
        }
        (60..100).for_each(|tick| phases::end_at(Kind::Pause, tick).unwrap());
    });
    let cycle = &Phases::of(&log).cycles[0];
    let found: Vec<_> = cycle
        .phases
        .iter()
        .map(|phase| [phase.level.into(), phase.start_tick, phase.end_tick])
        .collect();
    assert_eq!(
        found,
        (0..32)
            .map(|level| [level, level, 99 - level])
            .collect::<Vec<_>>()
    );
    assert_eq!((cycle.missing_phases, log.losses().dropped_phases), (8, 8));
}

#[test]
fn mistakes_are_error_values_and_leave_no_wrong_figure() {
    let log = log_of(|| {
        assert_eq!(phases::end(Kind::Pause), Err(Error::NotOpen));
        assert_eq!(phases::end(Kind::Cycle), Err(Error::NotOpen));
        play("cycle@10 p1@11 13");
        assert_eq!(phases::end(Kind::Concurrent), Err(Error::NotOpen));
        assert_eq!(
            phases::begin_at(Kind::Pause, "early", 12),
            Err(Error::OutOfOrder)
        );
        play("p_in_early@13 14");
        assert_eq!(phases::end_at(Kind::Pause, 14), Ok(()));
        play("p2@15");
        assert_eq!(phases::end_at(Kind::Pause, 14), Err(Error::OutOfOrder));
        play("p3@16 c@17 18");
        assert_eq!(phases::end_at(Kind::Cycle, 20), Err(Error::LeftOpen));
        assert_eq!(phases::end(Kind::Pause), Err(Error::NotOpen));
    });
    assert_eq!(
        all_told(&log),
        ["cycle: 0 p1 11-13, 0 p2 15-15?, 0 p3 16-18?, 1 c 17-18"]
    );
    let phases = Phases::of(&log);
    let figures = [
        phases.pauses().sum(),
        phases.unfinished_pauses(),
        phases.cycles[0].missing_phases,
    ];
    assert_eq!((figures, log.losses().dropped_phases), ([2, 2, 2], 2));
}

#[test]
fn a_restart_makes_no_end_an_error() {
    let log = log_of(|| {
        play("cycle@1");
        fdr_writer::stop();
        play("p1@2");
        start();
        play("p2@3 5");
        assert_eq!([Kind::Pause, Kind::Cycle].map(phases::end), [Ok(()); 2]);
    });
    assert_eq!(all_told(&log), ["p2: 0 p2 3-5"]);
}

#[test]
fn guards_end_their_phases_also_in_a_panic_and_long_names_are_cut_between_characters() {
    let name = format!("a{}", "é".repeat(40));
    let log = log_of(|| {
        let _cycle = phases::cycle("cycle");
        let _concurrent = phases::concurrent(&name);
        let _ = std::panic::catch_unwind(|| {
            TICK.set(3);
            let _pause = phases::pause("p");
            TICK.set(phases::now() + 2);
            std::panic::resume_unwind(Box::new(()))
        });
        TICK.set(9);
    });
    assert_eq!(
        all_told(&log),
        [format!("cycle: 0 {} 0-9, 1 p 3-5", &name[..55])]
    );
}

#[test]
fn an_open_cycle_outlasts_its_phases_and_the_losses_add_up() {
    let log = log_of(|| {
        play("cycle@0");
        (0..1000).for_each(|index| play(&format!("p@{} {}", 10 * index, 10 * index + 3)));
    });
    let [cycle] = &Phases::of(&log).cycles[..] else {
        panic!("not one cycle")
    };
    assert_eq!(
        (&*cycle.name, cycle.unfinished, cycle.end_tick),
        ("cycle", true, 9993)
    );
    assert_eq!(
        (cycle.phases.len(), cycle.phases[0].start_tick),
        (447, 5530)
    );
    assert_eq!(
        (cycle.missing_phases, log.losses().overwritten_phases),
        (553, 553)
    );
}

#[test]
fn threads_that_end_with_open_phases_do_not_use_up_the_table() {
    let log = log_of(|| (0..100).for_each(|index| on_thread(|| play(&format!("p@{index}")))));
    assert_eq!(
        (
            Phases::of(&log).unfinished_pauses(),
            log.losses().dropped_phases
        ),
        (100, 0)
    );
}

#[test]
fn a_snapshot_amid_writers_has_no_torn_phase_and_none_without_its_cycle() {
    recorded(|| {
        std::thread::scope(|threads| {
            let write = || {
                for round in 0..20_000 {
                    let (name, tick) = (format!("{round:56}"), 10 * round);
                    phases::begin_at(Kind::Cycle, &name, tick).unwrap();
                    play(&format!("p{round}@{} {}", tick + 1, tick + 4));
                    phases::end_at(Kind::Cycle, tick + 5).unwrap();
                }
            };
            let writers = [threads.spawn(write), threads.spawn(write)];
            while !writers.iter().all(|writer| writer.is_finished()) {
                let mut bytes = Vec::new();
                fdr_writer::snapshot_to(&mut bytes).unwrap();
                let log = Log::from_bytes("log", bytes).unwrap();
                for cycle in Phases::of(&log).cycles {
                    let (round, tick) = (cycle.start_tick / 10, cycle.start_tick);
                    assert_eq!(cycle.name, format!("{round:56}"));
                    if cycle.phases.iter().any(|phase| !phase.unfinished) {
                        assert_eq!(
                            told(&cycle),
                            format!("0 p{round} {}-{}", tick + 1, tick + 4)
                        );
                    }
                }
            }
        });
    });
}

#[test]
fn cuts_keep_the_phases_that_overlap_them_also_in_a_new_file() {
    let log = log_of(|| {
        play("cycle@0 p1@10 p2@11 12 p3@18 19 20 p4@30 40 50");
        on_thread(|| play("p5@15 35 p6@45 46"));
    });
    let cut = |change: &dyn Fn(&mut Filter)| {
        let mut filter = Filter::default();
        change(&mut filter);
        let (cut, mut bytes) = (log.clone().cut(&filter).unwrap(), Vec::new());
        cut.write_fdr(&mut bytes).unwrap();
        assert_eq!(
            Phases::of(&Log::from_bytes("again", bytes).unwrap()),
            Phases::of(&cut)
        );
        cut
    };
    let window = cut(&|filter| {
        [filter.from, filter.to] = [16, 25].map(|time| Some(Duration::from_nanos(time)))
    });
    assert_eq!(
        all_told(&window),
        ["cycle: 0 p1 10-20, 1 p3 18-19", "p5: 0 p5 15-35"]
    );
    assert_eq!(Phases::of(&window).cycles[0].missing_phases, 2);
    let whole = Phases::of(&log);
    assert_eq!(
        all_told(&cut(&|filter| filter.threads = vec![whole.cycles[1].tid])),
        ["p5: 0 p5 15-35", "p6: 0 p6 45-46"]
    );
    let names: Vec<_> = whole
        .in_start_order()
        .iter()
        .map(|(_, phase)| &phase.name)
        .collect();
    assert_eq!(names, ["p1", "p2", "p5", "p3", "p4", "p6"]);
}

#[test]
fn percentiles_are_exact_and_the_table_lists_the_longest_pauses() {
    let scratch = in_folder(&recorded(|| {
        for index in 0..100 {
            let tick = 1000 * index;
            play(&format!(
                "cycle@{tick} c@{tick} p@{tick} {} {1} {1}",
                tick + 1 + index * 37 % 100,
                tick + 500
            ));
        }
    }));
    let figures = json!({"count": 100, "sum_ns": 5050, "min_ns": 1, "p50_ns": 51, "p90_ns": 91, "p99_ns": 100, "max_ns": 100});
    let report = json_of(&scratch, "fdr phases -f json log");
    assert_eq!(
        (
            &report["pauses"],
            report["cycles"].as_array().unwrap().len()
        ),
        (&figures, 100)
    );
    let ran = scratch.ok("fdr phases -n 1 log");
    let thread = format!(
        "{} ({})",
        report["cycles"][0]["tid"],
        report["cycles"][0]["thread_name"].as_str().unwrap()
    );
    let table = format!(
        "100 cycles, 100 pauses.

pauses      sum   min    p50    p90     p99  longest  cycle  pause
   100  5.05 us  1 ns  51 ns  91 ns  100 ns   100 ns  cycle  p

cycle: 500 ns at 0.027ms on thread {thread}; sum of pauses 100 ns, longest 100 ns
  start  duration  kind        phase
0.027ms    500 ns  concurrent  c
0.027ms    100 ns  pause         p

Not listed: 99 cycles; -n lists more.
"
    );
    assert_eq!((ran.stdout, ran.stderr.as_str()), (table, ""));
}

#[test]
fn a_timeline_nests_the_phases_of_each_cycle_and_names_stay_text() {
    let scratch = in_folder(&recorded(|| {
        play("cycle@1000 c\"\\\u{1b}@2000 p1@2000 3000 3000 p2@4000 p3@5000 6000")
    }));
    let timeline = json_of(&scratch, "fdr convert -f trace_event log");
    let events = timeline["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["cat"] == "phase");
    let events: Vec<_> = events
        .map(|event| {
            json!([
                event["ph"],
                event["name"],
                event["ts"],
                event["args"]["status"]
            ])
        })
        .collect();
    let expected = json!([
        ["b", "cycle", 0.0, "unfinished"],
        ["b", "c\"\\\u{1b}", 1.0, null],
        ["b", "p1", 1.0, null],
        ["e", "p1", 2.0, null],
        ["e", "c\"\\\u{1b}", 2.0, null],
        ["b", "p2", 3.0, "unfinished"],
        ["b", "p3", 4.0, null],
        ["e", "p3", 5.0, null],
        ["e", "p2", 5.0, null],
        ["e", "cycle", 5.0, null],
    ]);
    assert_eq!(json!(events), expected);
    for command in ["phases", "dump"] {
        assert!(
            scratch
                .ok(&format!("fdr {command} log"))
                .stdout
                .contains("c\"\\\\x1b")
        );
    }
}

#[test]
fn explain_measures_the_overlap_with_the_pauses_of_other_threads() {
    let scratch = in_folder(&recorded(|| {
        for index in 0..40 {
            TICK.set(1000 * index);
            let _call = scope!("request");
            TICK.set(1000 * index + if index % 10 == 5 { 900 } else { 10 });
        }
        // The slow calls begin at 5,000, 15,000, 25,000 and 35,000.
        on_thread(|| {
            play(
                "cycle@0 p@4500 p_inner@5000 5100 5400 p@7000 7005 p@15100 15300 c@25000 25900 p@35900 35950 40000",
            )
        });
        on_thread(|| play("cycle@5000 p@5200 5600 5700 p_other@15000 15050"));
    }));
    let report = json_of(&scratch, "fdr explain -f json log request");
    let keys = [
        "cycle",
        "name",
        "slow_calls",
        "overlap_ns",
        "longest_overlap_ns",
        "typical_calls",
    ];
    let pauses: Vec<_> = report["pauses"]
        .as_array()
        .unwrap()
        .iter()
        .map(|pause| keys.map(|key| &pause[key]))
        .collect();
    assert_eq!(
        json!(pauses),
        json!([
            ["cycle", "p", 2, 400, 600, 1],
            ["p_other", "p_other", 1, 50, 50, 0]
        ])
    );
    assert_eq!(report["pauses"][0]["call"]["start_ns"], 5000);
    let said = scratch.ok("fdr explain log request").stdout;
    assert!(
        said.contains(
            "2 of 4 slow calls overlap the pause \"p\" of \"cycle\", for 400 ns on average"
        ),
        "{said}"
    );
    assert_eq!(
        json_of(&scratch, "fdr explain -f json log request --at 25100ns")["pauses"],
        json!([])
    );
    assert_eq!(
        json_of(&scratch, "fdr explain -f json log log request")["pauses"][0]["slow_calls"],
        4
    );
}
