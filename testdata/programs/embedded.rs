//! A program that embeds the writer. Its words say what it does, in order.

use std::ffi::{CString, c_char, c_int, c_void};
use std::time::Duration;

use fdr_writer::phases::{self, Kind};
use fdr_writer::{Config, scope, trace};

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(module: *mut c_void, name: *const c_char) -> *mut c_void;
}

#[trace(name = "request", arg = number)]
fn request(number: u32) {
    for _ in 0..3 {
        step();
    }
    fdr_writer::event("done");
}

#[inline(never)]
#[unsafe(no_mangle)]
extern "C" fn step() {
    let _scope = scope!("inside step");
}

#[trace(name = "call plugin")]
fn call_plugin(path: &str) {
    let path = CString::new(path).unwrap();
    // SAFETY: the plugin is `hooked_plugin.c`, whose `run` has this type.
    unsafe {
        let run = dlsym(dlopen(path.as_ptr(), 2), c"run".as_ptr());
        std::mem::transmute::<*mut c_void, extern "C" fn(extern "C" fn())>(run)(step);
    }
}

/// Takes a backtrace below the plugin's `run`, from another directory than the one that it was loaded from.
fn backtrace_in_plugin() {
    extern "C" fn take() {
        fdr_writer::backtrace();
    }
    let home = std::env::current_dir().unwrap();
    // SAFETY: the plugin is `hooked_plugin.c`, whose `run` has this type.
    unsafe {
        let run = dlsym(dlopen(c"./plugin.so".as_ptr(), 2), c"run".as_ptr());
        std::env::set_current_dir(home.join("..")).unwrap();
        std::mem::transmute::<*mut c_void, extern "C" fn(extern "C" fn())>(run)(take);
    }
}

/// Does what `words` say.
pub fn run(words: &str) {
    for word in words.split_whitespace() {
        match word {
            "start" => {
                let config = Config::new().size(1 << 20).snapshot_at_exit("exit.fdr");
                config.snapshot_on_panic("panic.fdr").try_start().unwrap();
            }
            "watch" => {
                let config = Config::new().snapshot_when("stall", Duration::from_millis(1));
                config
                    .snapshot_path("own.fdr")
                    .skip("request")
                    .try_start()
                    .unwrap();
            }
            "stall" => {
                let _scope = scope!("stall");
                std::thread::sleep(Duration::from_millis(5));
            }
            "phases" => {
                let (_cycle, _pause) = (phases::cycle("batch"), phases::pause("flush"));
                phases::begin_at(Kind::Concurrent, "sort", phases::now()).unwrap();
                phases::end(Kind::Concurrent).unwrap();
                println!("{:?}", phases::end(Kind::Concurrent));
            }
            "stop" => fdr_writer::stop(),
            "backtrace" => fdr_writer::backtrace(),
            "backtrace-in-plugin" => backtrace_in_plugin(),
            "request" => request(7),
            "ask" => println!("recording: {}", fdr_writer::is_recording()),
            "snapshot" => {
                fdr_writer::snapshot("own.fdr").unwrap();
                fdr_writer::snapshot_to(std::fs::File::create("streamed.fdr").unwrap()).unwrap();
                println!("{}", fdr_writer::snapshot("missing/own.fdr").unwrap_err());
                println!("{}", fdr_writer::snapshot_to(&mut [0; 8][..]).unwrap_err());
            }
            "panic" => drop(std::panic::catch_unwind(|| {
                let _scope = scope!("doomed");
                panic!("on purpose")
            })),
            plugin => call_plugin(plugin),
        }
    }
}

#[allow(dead_code, reason = "the tests also include this file")]
fn main() {
    run(&std::env::var("EMBEDDED_WORDS").unwrap());
}
