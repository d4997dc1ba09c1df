//! LLVM's own reader accepts our logs.

use std::process::Command;

use crate::log::Log;
use crate::*;

/// Has `llvm-xray` verify, convert and account a snapshot, and checks its count of entries.
fn check_with_llvm() -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fdr_writer::snapshot(&file).unwrap();
    let run = |command: &str, flags: &[&str]| {
        let output = Command::new("llvm-xray-22")
            .arg(command)
            .args(flags)
            .arg(file.path())
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{command}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout).into_owned()
    };
    run("fdr-dump", &["--verify"]);
    let log = Log::parse(&std::fs::read(&file).unwrap());
    let entries = log
        .items()
        .filter(|(_, item)| matches!(item, log::Item::Enter(..)))
        .count();
    assert_eq!(
        run("convert", &["-f=yaml"])
            .matches("kind: function-enter")
            .count(),
        entries
    );
    run("account", &["-f=csv"])
}

#[test]
#[ignore = "needs LLVM 22"]
fn llvm_reads_a_log_of_several_threads() {
    let _turn = record(roomy());
    for _ in 0..8 {
        on_thread(|| {
            (0..1000).for_each(numbered);
            fdr_writer::event("");
            fdr_writer::event("text");
        });
    }
    assert!(check_with_llvm().contains("\n1048576,8000,"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn llvm_reads_a_wrapped_log() {
    let _turn = record(tiny(8));
    (0..5000).for_each(|_| leaf());
    let calls = Log::snapshot().events() / 2;
    assert!(check_with_llvm().contains(&format!("\n1048576,{calls},")));
}

#[test]
#[ignore = "needs LLVM 22"]
fn llvm_reads_a_log_with_no_calls() {
    let _turn = record(roomy());
    assert_eq!(check_with_llvm().lines().count(), 1);
}
