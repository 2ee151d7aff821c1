//! Recognises how a project is tested.

use std::fs;

use camino::Utf8Path;
use indexmap::IndexSet;
use modelgov::agents::Host;
use modelgov::workspace::{Protected, Repository, runner_settings as settings};
use serde_json::Value;

use crate::cli::Failure;

/// The check, and the files through which an agent could weaken it.
pub struct Tests {
    pub check: Option<Vec<String>>,
    pub protected: Vec<String>,
    pub warnings: Vec<String>,
}

/// One way of testing, and the files that it rests on.
struct Convention {
    /// Its command, if the project uses it.
    command: fn(&Project) -> Option<&'static str>,
    /// The words by which it is known in a check that the user gives.
    programs: &'static str,
    /// Protected where there are any.
    tests: &'static str,
    /// Protected even if they are absent, since a new one can skip every test.
    settings: &'static str,
}

/// The first that applies gives the check. A task runner's `test` is the author's own word on it.
const CONVENTIONS: &[Convention] = &[
    Convention {
        command: |it| it.has_recipe(settings::MAKE).then_some("make test"),
        programs: "make",
        tests: "",
        settings: settings::MAKE,
    },
    Convention {
        command: |it| it.has_recipe(settings::JUST).then_some("just test"),
        programs: "just",
        tests: "",
        settings: settings::JUST,
    },
    Convention {
        command: |it| it.has("Cargo.toml").then_some("cargo test"),
        programs: "cargo",
        tests: "**/tests/**",
        settings: settings::CARGO,
    },
    Convention {
        command: |it| it.has("go.mod").then_some("go test ./..."),
        programs: "go",
        tests: "**/*_test.go **/testdata/**",
        settings: settings::GO,
    },
    Convention {
        command: |it| it.node(),
        programs: "npm npx pnpm yarn bun jest vitest mocha",
        tests: "test/** tests/** **/__tests__/** **/*.test.* **/*.spec.*",
        settings: settings::NODE,
    },
    Convention {
        command: |it| it.python(),
        programs: "pytest",
        tests: "tests/**/*.py **/test_*.py **/*_test.py",
        settings: settings::PYTEST,
    },
    Convention {
        command: |it| it.pick("pom.xml", "mvnw", ["./mvnw test", "mvn test"]),
        programs: "mvn ./mvnw",
        tests: "**/src/test/**",
        settings: settings::MAVEN,
    },
    Convention {
        command: |it| it.pick(GRADLE, "gradlew", ["./gradlew test", "gradle test"]),
        programs: "gradle ./gradlew",
        tests: "**/src/test/**",
        settings: settings::GRADLE,
    },
    Convention {
        command: |it| it.has("mix.exs").then_some("mix test"),
        programs: "mix",
        tests: "test/**",
        settings: settings::MIX,
    },
    Convention {
        command: |it| it.pick(".rspec", "Gemfile", ["bundle exec rspec", "rspec"]),
        programs: "rspec",
        tests: "spec/**",
        settings: settings::RSPEC,
    },
];

/// `uv run` makes this on first use, and the packages in it have tests of their own.
const NOT_THE_ENVIRONMENT: &str = "!.venv";

const GRADLE: &str = "build.gradle build.gradle.kts settings.gradle settings.gradle.kts";

/// Where tests usually are, for a project whose language is not recognised.
const USUAL_PLACES: &str = "tests/** test/** spec/**";

/// Finds the tests in the host's workdir. `given` is the user's own check.
pub fn tests(host: &Host, withheld: &[String], given: Option<&str>) -> Result<Tests, Failure> {
    if given.is_some_and(|script| script.trim().is_empty()) {
        return Err(Failure::usage("--check is blank, so it would always pass"));
    }
    let project = Project(host.workdir);
    let is_given = |word: &str| given.is_some_and(|it| it.split_whitespace().any(|it| it == word));
    let applies =
        |it: &&Convention| (it.command)(&project).is_some() || it.programs.split(' ').any(is_given);
    let conventions: Vec<_> = CONVENTIONS.iter().filter(applies).collect();
    let check =
        given.or_else(|| conventions.iter().find_map(|it| (it.command)(&project))).map(argv);

    let mut tests = patterns(conventions.iter().map(|it| it.tests));
    if tests.is_empty() {
        tests = patterns([USUAL_PLACES]);
    }
    let repository =
        Repository::find(host.workdir, host.scratch, withheld).map_err(Failure::invalid)?;
    let taken = Protected::take(host.workdir, repository.as_ref(), &tests, &[], &[])
        .map_err(Failure::invalid)?;
    let unmatched = taken.unmatched();
    tests.retain(|glob| !unmatched.contains(&glob.as_str()));

    let mut protected = tests.clone();
    // A check that is a script in the project is as easy to weaken as a test.
    protected.extend(check.as_deref().and_then(|argv| project.script_of(argv)).map(Into::into));
    protected.extend(patterns(conventions.iter().map(|it| it.settings)));
    if conventions.iter().any(|it| it.settings == settings::PYTEST) {
        protected.push(NOT_THE_ENVIRONMENT.into());
    }

    let warning = match &check {
        None => Some("found no test command, so the step runs once and nothing judges it".into()),
        Some(argv) if host.supervisor.find(&argv[0]).is_none() => {
            Some(format!("the check needs `{}`, which is not installed", argv[0]))
        }
        Some(_) => None,
    };
    let exposed = (check.is_some() && tests.is_empty())
        .then(|| "found no test files to protect; list them in `protected`".into());
    Ok(Tests { check, protected, warnings: warning.into_iter().chain(exposed).collect() })
}

/// The words of `lists`, each once.
fn patterns<'a>(lists: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let words: IndexSet<_> = lists.into_iter().flat_map(str::split_whitespace).collect();
    words.into_iter().map(Into::into).collect()
}

/// `script` as words where no shell is needed to run it.
fn argv(script: &str) -> Vec<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || " ._-/:+,".contains(c);
    if script.chars().all(is_plain) {
        script.split_whitespace().map(Into::into).collect()
    } else {
        vec!["sh".into(), "-c".into(), script.into()]
    }
}

struct Project<'a>(&'a Utf8Path);

impl Project<'_> {
    /// Whether it has any of these files.
    fn has(&self, names: &str) -> bool {
        names.split(' ').any(|name| self.0.join(name).is_file())
    }

    fn text(&self, name: &str) -> String {
        let bytes = self.has(name).then(|| fs::read(self.0.join(name)).ok()).flatten();
        encoding_rs::UTF_8.decode(&bytes.unwrap_or_default()).0.into()
    }

    fn has_recipe(&self, names: &str) -> bool {
        let is_test_rule = |line: &str| {
            let rest = line.strip_prefix("test").unwrap_or_default().trim_start();
            rest.starts_with(':') && !rest.trim_start_matches(':').starts_with('=')
        };
        names.split(' ').any(|name| self.text(name).lines().any(is_test_rule))
    }

    /// The project's own file that `argv` runs. Other files in it may be the work itself.
    fn script_of<'a>(&self, argv: &'a [String]) -> Option<&'a str> {
        let word = argv.iter().find(|word| !["sh", "bash"].contains(&word.as_str()))?;
        let is_inside = !word.starts_with('/') && !word.contains("..");
        let is_file = self.0.join(word).symlink_metadata().is_ok_and(|it| it.is_file());
        (is_inside && is_file).then(|| word.trim_start_matches("./"))
    }

    /// If it has a `mark`: the first command if it also has the `wrapper`, else the second.
    fn pick(&self, mark: &str, wrapper: &str, both: [&'static str; 2]) -> Option<&'static str> {
        self.has(mark).then(|| both[usize::from(!self.has(wrapper))])
    }

    fn node(&self) -> Option<&'static str> {
        let package: Value = serde_json::from_str(&self.text("package.json")).ok()?;
        // `npm init` writes a script that only says so.
        package["scripts"]["test"].as_str().filter(|it| !it.contains("no test specified"))?;
        let managers = [
            ("pnpm-lock.yaml", "pnpm test"),
            ("yarn.lock", "yarn test"),
            ("bun.lock bun.lockb", "bun run test"),
        ];
        Some(self.by_file(&managers).unwrap_or("npm test"))
    }

    fn python(&self) -> Option<&'static str> {
        let managers = [
            ("uv.lock", "uv run pytest"),
            ("poetry.lock", "poetry run pytest"),
            (".venv/bin/pytest", ".venv/bin/python -m pytest"),
        ];
        // As a module, pytest also finds the project's own code in the workdir.
        let marks = "pyproject.toml pytest.ini setup.py setup.cfg tox.ini conftest.py";
        let is_python = self.has(marks) || [".", "tests"].iter().any(|it| self.has_pytests(it));
        is_python.then(|| self.by_file(&managers).unwrap_or("python3 -m pytest"))
    }

    fn has_pytests(&self, directory: &str) -> bool {
        let mut entries = self.0.join(directory).read_dir_utf8().into_iter().flatten().flatten();
        entries.any(|it| it.file_name().starts_with("test_") && it.file_name().ends_with(".py"))
    }

    fn by_file(&self, commands: &[(&str, &'static str)]) -> Option<&'static str> {
        commands.iter().find(|(names, _)| self.has(names)).map(|&(_, command)| command)
    }
}
