//! Files that are known by their names.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path, sync::LazyLock};

use globset::{GlobBuilder, GlobSet};

/// The directory that modelgov keeps in a workdir. It never counts as work.
pub const OWN_DIRECTORY: &str = ".modelgov";

/// The files through which each test runner can be told to skip tests or to run something else,
/// as patterns from the top of a project, parted by spaces.
pub mod runner_settings {
    /// Make reads the first of these that exists.
    pub const MAKE: &str = "GNUmakefile Makefile makefile";
    /// `just`.
    pub const JUST: &str = "justfile Justfile .justfile";
    /// Cargo, whose configuration can name a `runner` for each test binary.
    pub const CARGO: &str = "**/Cargo.toml .cargo/config .cargo/config.toml";
    /// Go, where a nested module drops out of `./...`.
    pub const GO: &str = "*/**/go.mod go.work";
    /// Node's package managers and test runners.
    pub const NODE: &str = "package.json .npmrc .yarnrc .yarnrc.yml pnpm-workspace.yaml bunfig.toml \
        jest.config.* vitest.config.* vitest.workspace.* vite.config.* .mocharc.* ava.config.*";
    /// Pytest. Under `python -m pytest`, a module of that name in the workdir runs in its place.
    pub const PYTEST: &str = "**/conftest.py pyproject.toml pytest.ini .pytest.ini pytest.toml \
        .pytest.toml setup.cfg tox.ini pytest.py pytest/__init__.py";
    /// Maven.
    pub const MAVEN: &str = "**/pom.xml .mvn/**";
    /// Gradle.
    pub const GRADLE: &str = "**/build.gradle **/build.gradle.kts settings.gradle \
        settings.gradle.kts gradle.properties gradle/wrapper/**";
    /// Mix.
    pub const MIX: &str = "mix.exs config/test.exs";
    /// RSpec.
    pub const RSPEC: &str = ".rspec .rspec-local";

    /// Each pattern of each runner.
    pub fn all() -> impl Iterator<Item = &'static str> {
        let runners = [MAKE, JUST, CARGO, GO, NODE, PYTEST, MAVEN, GRADLE, MIX, RSPEC];
        runners.into_iter().flat_map(str::split_whitespace)
    }
}

/// What tools leave beside the code that they run, by the directory that it is in.
const CACHES: &[(&str, &[&str])] = &[
    ("__pycache__", &[".pyc"]),
    (".pytest_cache", &["/README.md", "/nodeids", "/lastfailed", "/stepwise"]),
    (".mypy_cache", &[".json", ".ff", ".db"]),
    (".ruff_cache", &["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"]),
];

/// Whether `path` is a cache file of a known kind. A source file in such a directory is not.
pub(super) fn is_cache(path: &[u8]) -> bool {
    let ends_with = |ending: &&str| path.ends_with(ending.as_bytes());
    CACHES.iter().any(|(directory, endings)| {
        endings.iter().chain(&["/.gitignore", "/CACHEDIR.TAG"]).any(ends_with)
            && has_part(path, directory)
    })
}

/// Whether a test runner reads the file at `path`, which is relative to its project.
pub(super) fn steers_tests(path: &[u8]) -> bool {
    static SETTINGS: LazyLock<GlobSet> = LazyLock::new(|| {
        let glob = |pattern: &str| {
            GlobBuilder::new(&format!("**/{pattern}")).literal_separator(true).build()
        };
        let globs = runner_settings::all().map(|pattern| glob(pattern).expect("it is valid"));
        GlobSet::new(globs).expect("the patterns are few")
    });
    SETTINGS.is_match(as_path(path))
}

pub(super) fn is_ignore_file(path: &[u8]) -> bool {
    path == b".gitignore" || path.ends_with(b"/.gitignore")
}

pub(super) fn has_part(path: &[u8], name: &str) -> bool {
    path.split(|byte| *byte == b'/').any(|part| part == name.as_bytes())
}

pub(super) fn as_path(path: &[u8]) -> &Path {
    OsStr::from_bytes(path).as_ref()
}

/// `path` as text. Bytes that are not text are escaped.
pub(super) fn name_of(path: &[u8]) -> String {
    str::from_utf8(path).map_or_else(|_| path.escape_ascii().to_string(), String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_caches_own_files_are_caches() {
        for (path, expected) in [
            ("tests/__pycache__/test_a.cpython-313-pytest-8.3.5.pyc", true),
            (".pytest_cache/v/cache/nodeids", true),
            ("a/.ruff_cache/0.9.1/1234567", true),
            ("tests/__pycache__/conftest.py", false),
            (".pytest_cache/helper.py", false),
            ("tests/conftest.pyc", false),
        ] {
            assert_eq!(is_cache(path.as_bytes()), expected, "{path}");
        }
    }
}
