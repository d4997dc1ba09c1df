//! Builds `c_api.c`, and installs the C library.

use std::collections::BTreeMap;

use fdr_indexer::CallStatus::Complete;

use super::{CLANG, GCC, Scratch, checkout, counts};

pub const STRICT: &str = "-Wall -Wextra -pedantic -Werror";
pub const RULE_ERROR: &str = "22 cannot use the options: \"work\": give a function, > and a duration, as in \
                          'handle_request>300us'; quote it for the shell";
pub const FILE_ERROR: &str =
    "2 cannot write the log missing/first.fdr: No such file or directory (os error 2)";

/// Builds `./program`, and the plugin `one.so`.
pub fn built(compiler: &str, flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("{compiler} {STRICT} @c_api.c {flags} -o program"));
    scratch.ok(&format!(
        "{GCC} -shared -fPIC -DNAME=one @hooked_plugin.c -o one.so"
    ));
    scratch
}

pub fn calls(scratch: &Scratch, log: &str) -> BTreeMap<String, u64> {
    counts(&scratch.log(log), Complete)
}

/// How many times the program loads its plugin: 1, or 0 if it is static.
pub fn plugin_loads(compiler: &str) -> u64 {
    u64::from(!compiler.contains("-DSTATIC"))
}

/// A prefix in which `scripts/install-c-library` has installed the library.
pub struct Installed(pub Scratch);

impl Installed {
    pub fn new() -> Self {
        let (prefix, script) = (Scratch::new(), checkout("scripts/install-c-library"));
        prefix.ok(&format!("'{}' .", script.display()));
        Self(prefix)
    }

    /// What `pkg-config` gives for these arguments.
    pub fn flags(&self, arguments: &str) -> String {
        let ran = self.0.ok(&format!(
            "sh -c 'PKG_CONFIG_PATH=lib/pkgconfig pkg-config --cflags --libs {arguments}'"
        ));
        ran.stdout.trim().to_owned()
    }

    /// Gives `check` a compiler and its flags for each way of linking the library.
    pub fn link_in_each_way(&self, check: impl Fn(&str, &str)) {
        let (shared, folder) = (self.flags("fdr"), self.0.path("lib"));
        check(GCC, &format!("{shared} '-Wl,-rpath,{}'", folder.display()));
        for compiler in [GCC, CLANG] {
            check(compiler, &self.flags("fdr-static"));
            check(
                &format!("{compiler} -static -DSTATIC"),
                &self.flags("--static fdr"),
            );
        }
        check(
            &format!("{GCC} -static-pie -DSTATIC"),
            &self.flags("fdr-static"),
        );
    }
}
