//! An organisation's rules file.

use std::fs;

use camino::Utf8Path;
use modelgov::{
    model::text::is_hidden,
    plan::{Fact, RulePaths, Rules},
};

use crate::mutate::fuzz;

#[test]
fn rules_allow_what_they_list_or_are_refused_in_printable_words() {
    let manual = include_str!("../../docs/rules.md").split("```yaml rules\n").nth(1).unwrap();
    let openings = "isolation: { level: full, hosts: ['*.example.org'], ports: [5432] }\n\
        upstreams: [{ url: 'http://gateway:4000/team/x', allow_http: true }]\n";
    let json = r#"{ "models": ["opus"], "limits": { "iterations": 3, "command_timeout": "1m" } }"#;
    let seeds =
        [("r.yaml", manual.split("```").next().unwrap()), ("r.yaml", openings), ("r.json", json)];
    let directory = tempfile::tempdir().unwrap();
    let workdir = Utf8Path::from_path(directory.path()).unwrap();
    fuzz(&seeds.map(|(name, text)| (name, text.into())), |name, input| {
        fs::write(workdir.join(name), input).unwrap();
        match Rules::load(workdir, &RulePaths { named: vec![name.into()], usual: vec![] }) {
            Ok(rules) => {
                let recorded = serde_json::to_vec(&rules).unwrap();
                assert_eq!(rules, serde_json::from_slice(&recorded).unwrap());
                let file = &rules.0[0];
                let listed = (file.models.iter().map(Fact::Model))
                    .chain(file.efforts.iter().map(|effort| Fact::Effort(effort)))
                    .chain(file.upstreams.iter().map(|url| Fact::Upstream(url)))
                    .chain([Fact::Isolation(&file.isolation)]);
                for fact in listed {
                    assert_eq!(rules.judge(fact), None);
                    assert_eq!(rules.without_secrets().judge(fact), None);
                }
            }
            Err(problems) => {
                for problem in problems.problems() {
                    assert!(problem.file.is_some() && !problem.to_string().contains(is_hidden));
                }
            }
        }
    });
}
