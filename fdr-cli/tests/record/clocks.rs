//! The tick rate and the date, while the system's clocks are slewed and stepped.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::support::{GCC, Scratch};

#[test]
fn a_slew_leaves_the_rate_alone_and_a_step_moves_the_date() {
    let scratch = Scratch::new();
    scratch.ok("gcc -O1 -shared -fPIC @wrong_clocks.c -o wrong_clocks.so");
    scratch.ok(&format!("{GCC} @slow_requests.c -o rounds"));
    scratch.ok("fdr record -o plain.fdr -- ./rounds 1");
    let mut record = scratch.command("fdr record -- sh -c 'touch stepped; ./rounds 1'");
    record.env("LD_PRELOAD", scratch.path("wrong_clocks.so"));
    assert!(record.output().unwrap().status.success());

    let [plain, log] = ["plain.fdr", "run.fdr"].map(|name| scratch.log(name));
    let [wanted, rate] = [&plain, &log].map(|log| log.clock().ticks_per_second());
    assert!(rate.abs_diff(wanted) < wanted / 200, "{rate}, not {wanted}");
    let date = log.snapshot().unwrap().unix_nanoseconds.unwrap() / 1_000_000_000;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    assert!(date.abs_diff(now.as_secs() + 86_400) < 600, "{date}");
}
