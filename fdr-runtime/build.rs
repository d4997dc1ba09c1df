//! Marks the shared library for the loader.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |key| std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    if target("OS") != "linux" {
        return;
    }
    // One module without the mark switches shadow stacks off for the whole process. Stable rustc marks nothing, but
    // all code here returns to where it was called from. A linker that does not know `gcs` ignores it.
    let shadow_stack: &[_] = match target("ARCH").as_str() {
        "x86_64" => &["shstk"],
        "aarch64" => &["gcs=always", "gcs-report=none"],
        _ => &[],
    };
    // Loaders before glibc 2.36 do not know packed relocations.
    let others = ["nodelete", "nopack-relative-relocs"];
    // Not `rustc-link-arg-cdylib`, which also reaches the libraries of the crates that depend on this one.
    for keyword in shadow_stack.iter().chain(&others) {
        println!("cargo::rustc-link-arg=-Wl,-z,{keyword}");
    }
}
