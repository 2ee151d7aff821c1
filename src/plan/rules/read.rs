//! From files to rules.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};

use super::file::{Ceilings, RuleKey, Rules, RulesFile};
use crate::{
    model::{Digest, Label, Name},
    plan::{Diagnostic, Diagnostics, globs::check_glob},
    vendors,
    workflow::{Field, List, Opened, Place, Reader, millis, rules::WrittenRules},
};

/// The name of the rules file at a repository's root.
pub const RULES_FILE_NAME: &str = "modelgov.rules.yaml";

const MACHINE_RULES: &str = "/etc/modelgov/rules.yaml";

/// Every file goes into the first record of a ledger, which has a limit of its own.
const MOST_FILES: usize = 8;
const MOST_BYTES: usize = 32 << 10;
const MOST_ENTRIES: usize = 256;

/// Where the rules files are. A relative path is in the workdir.
#[derive(Clone, Debug, Default)]
pub struct RulePaths {
    /// The places where one may be, such as the repository's root.
    pub usual: Vec<Utf8PathBuf>,
    /// The files that must be there.
    pub named: Vec<Utf8PathBuf>,
}

impl RulePaths {
    /// The machine's rules, and those at the `root` of a repository or of a workdir outside one.
    pub fn usual(root: &Utf8Path) -> Self {
        Self { usual: vec![MACHINE_RULES.into(), root.join(RULES_FILE_NAME)], named: Vec::new() }
    }

    /// All of them, as absolute paths. No run may change, remove or make one.
    pub(in crate::plan) fn sources(&self, workdir: &Utf8Path) -> Vec<Utf8PathBuf> {
        let all = self.usual.iter().chain(&self.named);
        all.map(|path| workdir.join(path).components().collect()).collect()
    }
}

impl Rules {
    /// Reads and validates the files, and reports every problem.
    pub fn load(workdir: &Utf8Path, paths: &RulePaths) -> Result<Self, Diagnostics> {
        let (mut reader, mut files) = (Reader::new(workdir), Vec::<RulesFile>::new());
        for path in paths.usual.iter().chain(&paths.named) {
            let misnamed = path.with_extension("yml");
            if paths.usual.contains(path) && !paths.named.contains(&misnamed) && misnamed.exists() {
                let remedy = format!("rename it to {}", path.file_name().unwrap_or_default());
                reader.report(
                    reader.place(&misnamed).problem("would not be read as rules").remedy(remedy),
                );
            }
            let document = match reader.open(path) {
                Opened::Found(document) => document,
                Opened::Missing if paths.named.contains(path) => {
                    let problem = reader.place(path).problem("there is no such rules file");
                    let problem = problem.remedy("correct --rules or MODELGOV_RULES");
                    reader.report(Diagnostic { nearest: reader.similar_file(path), ..problem });
                    continue;
                }
                Opened::Missing | Opened::Unreadable => continue,
            };
            let (place, sha256) = (&document.place, Digest::of(&document.text));
            if files.iter().any(|file| file.sha256 == sha256) {
                continue;
            }
            if document.text.len() > MOST_BYTES {
                reader.report(place.problem("is larger than 32 KiB, the limit for a rules file"));
            } else if files.len() == MOST_FILES {
                reader.report(place.problem("is one too many: at most 8 rules files can apply"));
            } else if let Some(written) = reader.parse(&document) {
                let file = validated(&written, &mut reader);
                files.push(RulesFile { file: place.file().into(), sha256, ..file });
            }
        }
        reader.finish().map(|_| Self(files))
    }
}

fn validated(written: &WrittenRules, reader: &mut Reader) -> RulesFile {
    let WrittenRules {
        models,
        efforts,
        upstreams,
        limits,
        require_evidence,
        isolation,
        protected,
        labels,
        ..
    } = written;
    let ceilings = limits.get().map_or_else(Ceilings::default, |limits| Ceilings {
        iterations: limits.iterations.get().map(|it| it.0),
        microusd: limits.usd.get().map(|it| it.0),
        timeout_ms: limits.timeout.get().map(|it| millis(it.0)),
        command_timeout_ms: limits.command_timeout.get().map(|it| millis(it.0)),
    });
    let keys = [
        (RuleKey::Models, only(models, reader)),
        (RuleKey::Efforts, only(efforts, reader)),
        (RuleKey::Upstreams, only(upstreams, reader)),
        (RuleKey::Limits, Some(&limits.place).filter(|_| ceilings != Ceilings::default())),
        (RuleKey::RequireEvidence, require_evidence.located().map(|(_, place)| place)),
        (RuleKey::Isolation, isolation.located().map(|(_, place)| place)),
        (RuleKey::Protected, bounded(protected, reader)),
        (RuleKey::Labels, bounded(labels, reader)),
    ];
    let lines = keys.into_iter().filter_map(|(key, place)| Some((key, place?.line().unwrap_or(1))));
    let lines: BTreeMap<_, _> = lines.collect();
    for (glob, place) in protected.items() {
        reader.accept(check_glob(glob, place, "repository"));
    }
    for (key, place) in labels.items() {
        reader.accept(Label::check_key(key).map_err(|why| place.problem(why)));
    }
    RulesFile {
        lines,
        models: models.items().filter_map(|(name, at)| reader.accept(model(name, at))).collect(),
        efforts: efforts.strings(),
        upstreams: upstreams.items().map(|(url, _)| url.0.clone()).collect(),
        limits: ceilings,
        require_evidence: require_evidence.copied(),
        isolation: isolation.get().map(|it| it.key.isolation()).unwrap_or_default(),
        limits_openings: isolation.get().is_some_and(|it| it.is_mapping),
        protected: protected.strings(),
        labels: labels.strings(),
        ..RulesFile::default()
    }
}

/// The place of a list of all that is allowed. An empty one could be read as "any" or as "none".
fn only<'a, T>(list: &'a Field<List<T>>, reader: &mut Reader) -> Option<&'a Place> {
    if list.is_given() && list.is_empty() {
        let problem = list.place.problem("is empty, so it would allow nothing");
        return reader
            .refuse(problem.remedy("list what is allowed, or remove the key to allow any"));
    }
    bounded(list, reader)
}

/// The place of a list that has entries, and not too many.
fn bounded<'a, T>(list: &'a Field<List<T>>, reader: &mut Reader) -> Option<&'a Place> {
    match list.items().count() {
        0 => None,
        1..=MOST_ENTRIES => Some(&list.place),
        count => reader.refuse(
            list.place
                .problem(format_args!("has {count} entries, and the limit is {MOST_ENTRIES}")),
        ),
    }
}

fn model(text: &str, place: &Place) -> Result<Name, Diagnostic> {
    let name = vendors::name(text);
    if text.contains(['*', '?']) {
        let remedy = "name each model, or a family such as sonnet";
        Err(place.problem(format_args!("`{text}` has a wildcard")).remedy(remedy))
    } else if vendors::leaves_choice_to_tool(&name) {
        let problem = place.problem(format_args!("`{text}` leaves the choice to a tool"));
        Err(problem.remedy("name each model that it may choose"))
    } else {
        Ok(name)
    }
}
