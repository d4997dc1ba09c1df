//! Which functions in stacks are one, whatever their names.

use serde_json::Value;

use crate::support::Scratch;

/// The bytes of each function whose name contains `name`, in which `program` allocates.
fn bytes(scratch: &Scratch, name: &str, flags: &str) -> Vec<u64> {
    scratch.ok("fdr record --size 1M --alloc=all -- ./program");
    let line = format!("fdr tree run.fdr --of allocs --bottom-up -f json {flags}");
    let tree: Value = serde_json::from_str(&scratch.ok(&line).stdout).unwrap();
    let roots = tree["roots"].as_array().unwrap().iter();
    let roots = roots.filter(|it| it["name"].as_str().unwrap().contains(name));
    Vec::from_iter(roots.map(|it| it["inclusive_bytes"].as_u64().unwrap()))
}

#[test]
fn static_functions_of_different_files_or_modules_are_apart() {
    let scratch = Scratch::new();
    for (debug, shared) in [("-g", &[4000][..]), ("-g0", &[3000, 1000])] {
        for (kind, extension) in [("-c", "o"), ("-shared -fPIC", "so")] {
            for part in ["first", "second"] {
                scratch.ok(&format!(
                    "gcc -O2 -fno-ipa-icf {debug} {kind} -DENTRY={part} -DFILE_NAME='\"{part}.c\"' \
                     @namesakes/part.c -o {part}.{extension}"
                ));
            }
            scratch.ok(&format!(
                "gcc -O2 {debug} @namesakes/main.c ./first.{extension} ./second.{extension} -o program"
            ));
            assert_eq!(
                bytes(&scratch, "helper", ""),
                [3000, 1000],
                "{debug} {kind}"
            );
            assert_eq!(bytes(&scratch, "helper", "--root helper"), [3000, 1000]);
            assert_eq!(bytes(&scratch, "shared", ""), shared, "{debug} {kind}");
        }
    }
}

#[test]
#[ignore = "needs g++"]
fn an_inlined_local_function_is_one_with_its_copy() {
    let scratch = Scratch::new();
    scratch.ok("g++ -O2 -g @namesakes/local.cpp -o program");
    assert_eq!(bytes(&scratch, "grow", ""), [4000]);
}
