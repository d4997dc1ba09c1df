//! `fdr_backtrace`.

#![cfg(target_arch = "x86_64")]

use pretty_assertions::assert_eq;

use crate::support::stacks::chains;
use crate::support::{Scratch, shared_flags};

#[test]
fn the_options_set_depth_and_room() {
    let (scratch, library) = (Scratch::new(), shared_flags());
    scratch.ok(&format!(
        "gcc -O2 -fomit-frame-pointer -pthread -pie -fPIE @backtraces.c {library} -o program"
    ));
    scratch.ok("./program shapes");
    let expected = [
        format!("both {}(cut)", "ping pong ".repeat(3)),
        format!("both {}(cut)", "deep ".repeat(6)),
    ];
    assert_eq!(chains(&scratch.log("own.fdr")), expected);
}
