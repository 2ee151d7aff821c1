//! Has the linker keep together the code that every start runs, which saves page faults.

use std::{env, fs, path::Path, process::Command};

const LAYOUT: &str = "scripts/startup.ld";

fn main() {
    println!("cargo::rerun-if-changed={LAYOUT}");
    let variable = |name| env::var(name).unwrap_or_default();
    let argument = format!("-T{}/{LAYOUT}", variable("CARGO_MANIFEST_DIR"));
    if variable("PROFILE") == "release" && links_with(&argument) {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
}

/// GNU ld and lld take the script. With another linker the binary only starts a little later.
fn links_with(argument: &str) -> bool {
    let variable = |name| env::var(name).unwrap_or_default();
    let source = Path::new(&variable("OUT_DIR")).join("empty.rs");
    fs::write(&source, "fn main() {}").expect("cargo's directory can be written");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(&source).args(["--out-dir", &variable("OUT_DIR"), "--target", &variable("TARGET")]);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg(format!("-Clink-arg={argument}")).output().is_ok_and(|it| it.status.success())
}
