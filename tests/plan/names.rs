//! When two names are one model. The names are from the catalogues of genai-prices and LiteLLM.

use modelgov::{model::Name, plan::RunPolicy, vendors};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use crate::{Project, prompt_step};

fn covers(planned: &str, served: &str) -> bool {
    vendors::name(planned).covers(&Name::new(served))
}

/// Planned, and served.
const MATCHES: &[(&str, &str)] = &[
    ("claude-opus-4.8", "us.anthropic.claude-opus-4-8-v1:0"),
    ("sonnet", "arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-sonnet-4-6-v1"),
    ("arn:aws:bedrock:us-east-1::foundation-model/anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
    ("claude-haiku-4-5@20251001", "claude-haiku-4-5-20251001"),
    ("claude-opus-4-6", "global.anthropic.claude-opus-4-6-v1"),
    ("claude-3-5-sonnet", "anthropic.claude-3-5-sonnet-20241022-v2:0"),
    ("anthropic/claude-sonnet-4-6", "anthropic/claude-4.6-sonnet-20260217"),
    ("gpt-5.2", "gpt-5.2-2025-12-11"),
    ("claude-opus-5[1m]", "claude-opus-5"),
    ("claude-opus-4-0", "claude-opus-4-20250514"),
    ("claude-opus-4-1-20250805", "claude-opus-4-1@2025-08-05"),
    ("claude-3-5-haiku-latest", "claude-3-5-haiku-20241022"),
    ("gemini-2.0-flash", "models/gemini-2-flash-001"),
    ("gpt-4", "gpt-4-0613"),
    ("sonnet", "claude-sonnet-5-6"),
    ("sonnet[1m]", "claude-3-7-sonnet-20250219"),
    ("pro", "gemini-2.5-pro-preview-06-05"),
    ("flash-lite", "gemini-2.5-flash-lite"),
    ("pro", "gemini-3.1-pro-preview-customtools"),
    ("gemini-3.1-pro-preview", "gemini-3.1-pro-preview-customtools"),
    ("gemini-3.1-pro-preview-customtools", "gemini-3.1-pro-preview"),
    ("claude-opus-4-6", "claude-opus-4-6@default"),
    ("claude-opus-4-6@default", "claude-opus-4-6-20260205"),
    ("opus", "vertex_ai/claude-opus-4-6@default[1m]"),
    ("claude-haiku-4-5", "ca.anthropic.claude-haiku-4-5-20251001-v1:0"),
    ("claude-opus-4-6", "in.anthropic.claude-opus-4-6-v1"),
    ("grok-4.3", "xai.grok-4.3"),
    ("grok-4.3", "us-gov.xai.grok-4.3"),
    ("minimax-m2.1", "minimax.minimax-m2.1"),
    ("glm-4.7", "zai.glm-4.7"),
    ("gpt-oss-120b", "bedrock/openai.gpt-oss-120b-1:0"),
    ("claude-opus-4-5", "databricks/databricks-claude-opus-4-5"),
    ("deepseek-v3.2", "us.deepseek.v3.2"),
    ("deepseek-v3.2", "vertex_ai/deepseek-ai/deepseek-v3.2-maas"),
    ("kimi-k2", "moonshotai/kimi-k2:nitro"),
    ("moonshotai/kimi-k2:nitro", "moonshotai/kimi-k2"),
    ("deepseek-r1-0528", "deepseek/deepseek-r1-0528:free"),
    ("sonnet", "claude-sonnet-latest"),
    ("claude-sonnet-latest", "claude-sonnet-5-6"),
    ("~anthropic/claude-opus-latest", "anthropic/claude-opus-5.5"),
    ("gemini-flash-latest", "gemini-3.6-flash"),
    ("gemini-flash-lite-latest", "gemini-3.5-flash-lite"),
    ("gemini-pro-latest", "gemini-3.1-pro-preview"),
    ("mistral-large-latest", "mistral-large-2512"),
    ("ministral-8b-latest", "ministral-8b-2512"),
    ("gpt-sol-latest", "gpt-6.1-sol"),
    ("kimi-latest", "kimi-k2.6"),
    ("gpt-5.6", "gpt-5.6-sol"),
    ("openai/gpt-5.6", "gpt-5.6-sol-2026-07-09"),
    ("deepseek-chat", "deepseek-v4-flash"),
];

const NEAR_MISSES: &[(&str, &str)] = &[
    ("claude-opus-4", "claude-opus-4-1"),
    ("claude-opus-4-1", "claude-opus-1-4"),
    ("gpt-5.3-codex", "gpt-5.2-2025-12-11"),
    ("claude-opus-4", "claude-opus-4-20241022-v2:my-finetune"),
    ("gpt-5", "gpt-5-mini"),
    ("gpt-5.1", "gpt-5.10"),
    ("gpt-5.2-2025-12-11", "gpt-5.2"),
    ("gpt-4-0613", "gpt-4-0314"),
    ("deepseek-v2", "deepseek-v3"),
    ("mistral-large", "mistral-large-2411"),
    ("llama3:8b", "llama3:70b"),
    ("flash", "gemini-2.5-flash-lite"),
    ("flash", "gemini-2.5-flash-image"),
    ("pro", "gpt-5-pro"),
    ("opus", "claude-sonnet-5-6"),
    ("claude-sonnet-5-6", "sonnet"),
    // Retired, and redirected.
    ("grok-3-mini", "grok-4.3"),
    ("deepseek-v4-flash", "deepseek-v4.1-flash"),
    ("gemini-3-pro-preview", "gemini-3.1-pro-preview-customtools"),
    ("gpt-5.6", "gpt-5.6-terra"),
    ("gpt-5.6", "gpt-6-sol"),
    ("gpt-5.6-terra", "gpt-5.6"),
    ("deepseek-chat", "deepseek-v4-pro"),
    ("gemini-flash-latest", "gemini-3.5-flash-lite"),
    ("gemini-flash-latest", "gemini-3.1-flash-image-preview"),
    ("gemini-flash-latest", "gemini-flash-1.5-8b"),
    ("gemini-pro", "gemini-2.5-pro"),
    ("claude-sonnet-latest", "claude-haiku-5-5"),
    ("claude-sonnet-5-6", "claude-sonnet-latest"),
    ("claude-3-5-haiku-latest", "claude-haiku-4-5"),
    ("grok-4-latest", "grok-4.3"),
    ("gpt-latest", "gpt-5.4-mini"),
    ("gpt-5-chat-latest", "gpt-5.2-chat-latest"),
    ("mistral-large-latest", "mistral-small-2603"),
    ("ministral-8b-latest", "ministral-3b-2512"),
    ("llama3:latest", "llama3.1"),
    ("kimi-k2", "kimi-k2:thinking"),
    ("kimi-k2:nitro", "kimi-k2.5:nitro"),
    ("gpt-oss:20b", "gpt-oss:120b"),
    ("gpt-oss-120b", "openai.gpt-oss-20b-1:0"),
    ("claude-opus-4", "anthropic.claude-opus-4-1:0"),
    ("claude-opus-4", "databricks-claude-opus-4-5"),
    ("xai.grok-4.3", "xai.grok-4.6"),
    ("deepseek.v3.1", "deepseek.v3.2"),
    ("amazon.titan-embed-text-v1", "amazon.titan-embed-text-v2:0"),
    ("claude-opus-4-1@20250805", "claude-opus-4-1@default"),
];

#[test]
fn spellings_of_one_model_match() {
    for (planned, served) in MATCHES {
        assert!(covers(planned, served), "{planned} should cover {served}");
    }
}

#[test]
fn any_other_difference_is_another_model() {
    for (planned, served) in NEAR_MISSES {
        assert!(!covers(planned, served), "{planned} should not cover {served}");
    }
}

#[test]
fn an_address_says_nothing_about_the_model_behind_it() {
    for raw in [
        "arn:aws:bedrock:us-east-1:1:application-inference-profile/claude-opus-4",
        "arn:aws:bedrock:us-east-1:1:application-inference-profile/anthropic.claude-opus-4",
        "arn:aws:bedrock:us-east-1:1:default-prompt-router/anthropic.claude:1",
        "bedrock/converse/arn:aws:bedrock:us-east-1:1:application-inference-profile/a1b2",
        "https://models.example/claude-opus-4",
        "/srv/models/claude-opus-4",
        "~/models/claude-opus-latest",
    ] {
        assert!(Name::new(raw).is_opaque(), "{raw}");
        assert!(!covers("claude-opus-4", raw) && !covers("claude-opus-latest", raw), "{raw}");
    }
}

#[test]
fn only_a_name_with_a_version_says_what_an_open_name_meant() {
    for (planned, seen, narrows) in [
        ("sonnet", "claude-sonnet-5-6", true),
        ("sonnet", "claude-sonnet-latest", false),
        ("gemini-flash-latest", "gemini-3.6-flash", true),
        ("gemini-flash-latest", "models/gemini-flash-latest", false),
        ("gpt-5.6", "gpt-5.6-sol", true),
        ("gpt-5.6", "gpt-5.6", false),
        ("gpt-5.5", "gpt-5.5-2026-04-23", false),
    ] {
        let narrowed = vendors::name(planned).is_narrowed_by(&Name::new(seen));
        assert_eq!(narrowed, narrows, "{planned} by {seen}");
    }
}

#[test]
fn a_stored_name_is_judged_by_what_was_stored() {
    let stored = r#"{"raw":"kimi-k2:nitro","base":"kimi-k2:nitro"}"#;
    let stored: Name = serde_json::from_str(stored).unwrap();
    assert!(!stored.covers(&Name::new("kimi-k2")));
    // A resumed run reads new names against its stored plan.
    assert!(stored.covers(&Name::new("kimi-k2:nitro")));
}

#[test]
fn what_a_release_knows_of_names_is_no_part_of_the_plan() {
    let workflow = prompt_step("model: claude-sonnet-latest, helpers: ['kimi-k2:nitro']")
        + "prices: { gpt-5.6: { input: 4, output: 20 } }\nidentities: { x: xai.grok-4.3 }\n";
    let policy = Project::new(workflow).plan().policy;
    // As 0.1.0 gave it.
    assert_eq!(
        policy.hash().to_string(),
        "beb7ad506989065c612e5743cbd97ca651cadd16af556b2d007ca80a781b5397"
    );
    let unknown_before = ["\"plain\"", "\"latest\"", "\"alias_of\""];
    let recorded =
        unknown_before.iter().fold(serde_json::to_string(&policy).unwrap(), |text, key| {
            assert!(text.contains(key), "{key}");
            text.replace(key, "\"ignored\"")
        });
    let recorded: RunPolicy = serde_json::from_str(&recorded).unwrap();
    assert_eq!(recorded.changes(&policy), [""; 0]);
}

/// A line, with the places of its version and its size.
const LINES: &[&str] = &[
    "claude-opus-VS",
    "gemini-V-flashS",
    "gpt-V-solS",
    "gpt-VS",
    "grok-VS",
    "kimi-kVS",
    "qwenVS",
    "deepseek-vV-flashS",
];
const VERSIONS: &[&str] = &["2", "3", "4", "4.1", "4.10", "4-2", "5", "5.5", "5.6", "5.6.1"];
const SIZES: &[&str] = &["", "-mini", "-lite", "-5b", "-1.5b", "-8b", "-70b", ":8b", ":70b"];
const PREFIXES: &[&str] = &["", "openrouter/x/", "xai.", "ca.anthropic.", "us.openai."];
const SUFFIXES: &[&str] = &[
    "",
    "-latest",
    "@latest",
    ":latest",
    "@default",
    "-maas",
    "-customtools",
    ":nitro",
    ":free:online",
    "[1m]",
];

fn decoration() -> impl Strategy<Value = (&'static str, &'static str)> {
    (select(PREFIXES), select(SUFFIXES))
}

fn name(line: &str, version: &str, size: &str, (prefix, suffix): (&str, &str)) -> String {
    format!("{prefix}{}{suffix}", line.replace('V', version).replace('S', size))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_rule_joins_two_versions_or_two_sizes(
        line in select(LINES),
        versions in [select(VERSIONS), select(VERSIONS)],
        sizes in [select(SIZES), select(SIZES)],
        decorations in [decoration(), decoration()],
    ) {
        let planned = name(line, versions[0], sizes[0], decorations[0]);
        for (version, size) in [(versions[0], sizes[0]), (versions[1], sizes[0]), (versions[0], sizes[1])] {
            let served = name(line, version, size, decorations[1]);
            let is_same = (version, size) == (versions[0], sizes[0]);
            prop_assert_eq!(covers(&planned, &served), is_same, "{} and {}", planned, served);
        }
    }

    #[test]
    fn latest_keeps_to_its_own_size(
        version in select(VERSIONS),
        sizes in [select(SIZES), select(SIZES)],
        decoration in decoration(),
    ) {
        let (planned, served) = (format!("acme{}-latest", sizes[0]), name("acme-VS", version, sizes[1], decoration));
        prop_assert!(sizes[0] == sizes[1] || !covers(&planned, &served), "{planned} and {served}");
    }
}
