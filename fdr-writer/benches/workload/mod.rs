//! A call-heavy program with a known call count: `calls.c` in Rust.

use std::thread;
use std::time::Instant;

/// A request makes 64 calls.
pub const EVENTS_PER_REQUEST: u64 = 128;

/// Hides a value from the optimiser, and leaves it in its register.
#[inline(always)]
pub fn keep(mut x: usize) -> usize {
    // SAFETY: there is no instruction.
    unsafe { std::arch::asm!("/* {0} */", inout(reg) x, options(nomem, nostack, preserves_flags)) };
    x
}

/// Defines `handle_request` and what it calls, each with the given attribute.
macro_rules! define_workload {
    ($(#[$attribute:meta])?) => {
        use $crate::workload::keep;

        $(#[$attribute])?
        #[inline(never)]
        fn hash_key(x: usize) -> usize {
            keep(x.wrapping_mul(0x9E37_79B9_7F4A_7C15_u64 as usize).wrapping_add(1))
        }

        $(#[$attribute])?
        #[inline(never)]
        fn compare_key(x: usize) -> usize {
            keep(x ^ x >> 29)
        }

        $(#[$attribute])?
        #[inline(never)]
        fn probe(x: usize) -> usize {
            keep(compare_key(hash_key(x)))
        }

        $(#[$attribute])?
        #[inline(never)]
        fn descend(x: usize, depth: u32) -> usize {
            let x = probe(x);
            keep(if depth > 1 { descend(x, depth - 1) } else { x })
        }

        $(#[$attribute])?
        #[inline(never)]
        fn parse(x: usize) -> usize {
            keep((0..14).fold(x, |x, _| hash_key(x)))
        }

        $(#[$attribute])?
        #[inline(never)]
        fn reply(x: usize) -> usize {
            keep((0..15).fold(x, |x, _| compare_key(x)))
        }

        $(#[$attribute])?
        #[inline(never)]
        pub(crate) fn handle_request(x: usize) -> usize {
            keep(reply(descend(parse(x), 8)))
        }
    };
}
pub(crate) use define_workload;

/// Has each of `threads` serve `requests`, and returns their mean nanoseconds per event.
pub fn run(threads: usize, requests: u64, handle_request: fn(usize) -> usize) -> f64 {
    let serve = || {
        let start = Instant::now();
        keep((0..requests).fold(1, |x, _| handle_request(x)));
        start.elapsed().as_secs_f64()
    };
    let seconds: f64 = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(serve)).collect();
        workers
            .into_iter()
            .map(|worker| worker.join().unwrap())
            .sum()
    });
    seconds * 1e9 / (threads as u64 * requests * EVENTS_PER_REQUEST) as f64
}
