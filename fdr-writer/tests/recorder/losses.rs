//! Whatever is not kept is counted exactly.

use fdr_writer::{event, scope};
use pretty_assertions::assert_eq;

use crate::log::Log;
use crate::*;

#[test]
fn a_wrapped_ring_keeps_the_newest_events_and_counts_the_rest() {
    let _turn = record(tiny(4));
    let mut random = fastrand::Rng::with_seed(1);
    let (mut open, mut events) = (Vec::new(), 0);
    for number in 0..3000 {
        match random.u8(..5) {
            0 => event(vec![7; random.usize(..=300)]),
            1 => open.push(scope!("plain")),
            2 => open.push(scope!("with argument", arg = number)),
            _ if open.pop().is_some() => {}
            _ => continue,
        }
        events += 1;
        if number % 50 == 0 {
            assert_eq!(Log::snapshot().counts().iter().sum::<u64>(), events);
        }
    }
    (0..1000).for_each(numbered);
    let log = Log::snapshot();
    let kept = log.arguments();
    assert_eq!(log.blocks.len(), 4);
    assert_eq!(kept, (1000 - kept.len() as u64..1000).collect::<Vec<_>>());
}

#[test]
fn an_event_larger_than_half_a_buffer_is_dropped() {
    let _turn = record(tiny(4));
    event([b'x'; 256]);
    event([b'y'; 257]);
    assert_eq!(Log::snapshot().counts(), [1, 0, 1]);
    leaf();
    let log = Log::snapshot();
    assert!(log.story().ends_with("x' dropped:1 +leaf -leaf"));
    assert_eq!(log.counts(), [3, 0, 1]);
}

#[test]
fn calls_beyond_the_deepest_frame_are_dropped_in_pairs() {
    let _turn = record(roomy());
    let open: Vec<_> = (0..65_536 + 5).map(|_| scope!("deep")).collect();
    open.into_iter().rev().for_each(drop);
    assert_eq!(Log::snapshot().counts(), [2 * 65_536, 0, 10]);
}

#[test]
fn names_that_do_not_fit_are_counted() {
    let _turn = record(roomy().names_size(100));
    leaf();
    numbered(1);
    let log = Log::snapshot();
    assert_eq!(
        (log.names.len(), log.dropped_names, log.events()),
        (1, 1, 4)
    );
}

#[test]
fn large_tables_are_split_into_blocks() {
    let _turn = record(tiny(8));
    macro_rules! long_names {
        ($($letter:literal)*) => {$({
            let site = fdr_writer::__site!($letter.repeat(5000).leak());
            drop(fdr_writer::__private::enter(site));
        })*};
    }
    long_names!("a" "b" "c" "d" "e" "f" "g" "h" "i" "j" "k" "l" "m" "n" "o" "p" "q" "€");
    let log = Log::snapshot();
    assert_eq!(log.names.len(), 18);
    assert!(log.names.values().any(|name| *name == "€".repeat(1365)));
}

#[test]
fn a_ring_larger_than_a_snapshot_holds_at_once_comes_out_whole_and_in_order() {
    let _turn = record(Config::new().size(40 << 20));
    for number in 0..2500 {
        numbered(number);
        event([0; 13_000]);
    }
    let log = Log::snapshot();
    assert_eq!(log.counts(), [7500, 0, 0]);
    assert!(log.blocks.len() * (40 << 10) > 32 << 20);
    assert!(log.arguments().is_sorted());
}
