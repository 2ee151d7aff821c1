//! The parts of a name that say how a model is reached, and what `-latest` leaves open.

use super::spelling::is_number;

/// Bedrock's cross-region profiles, which stand before the maker.
const REGIONS: &str = "us us-gov eu apac ap au jp ca in global";
/// Makers as Bedrock writes them. DeepSeek is not one: its `deepseek.v3.2` needs the word.
const MAKERS: &str = "ai21 amazon anthropic cohere google meta minimax mistral moonshot \
    moonshotai nvidia openai qwen stability twelvelabs writer xai zai";
/// Claude Code's, Gemini's, Vertex AI's two, and OpenRouter's ways to route.
const SUFFIXES: &str = "[1m] -customtools @default -maas \
    :nitro :floor :exacto :online :free :batch :priority";

/// `name`, in lower case, without its path, region, host, maker and suffixes.
pub(super) fn undecorated(name: &str) -> &str {
    let mut name = name.rsplit('/').next().unwrap_or(name);
    while let Some(rest) = SUFFIXES.split(' ').find_map(|suffix| name.strip_suffix(suffix)) {
        name = rest;
    }
    let name = after(name, REGIONS).filter(|rest| rest.contains('.')).unwrap_or(name);
    let name = name.strip_prefix("databricks-").unwrap_or(name);
    // OpenAI's replies give this one model a revision that no request does.
    let name = name.strip_suffix("-v2").filter(|it| it.ends_with("-ada-002")).unwrap_or(name);
    // Only after a maker is Bedrock's `-v1` a revision and not a version.
    after(name, MAKERS).map_or(name, without_revision)
}

/// After a size, Bedrock leaves out the `v`: `gpt-oss-120b-1:0`.
fn without_revision(model: &str) -> &str {
    let sized = model.strip_suffix("-1:0").filter(|it| it.rsplit('-').next().is_some_and(is_size));
    sized.or(model.strip_suffix("-v1")).unwrap_or(model)
}

/// The model's id in an ARN of AWS's own making. An application's profile can have any name.
pub(super) fn model_in_arn(name: &str) -> Option<&str> {
    let (kind, id) = name.strip_prefix("arn:")?.splitn(5, ':').nth(4)?.split_once('/')?;
    let has_maker = after(after(id, REGIONS).unwrap_or(id), MAKERS).is_some() && !id.contains('/');
    (matches!(kind, "foundation-model" | "inference-profile") && has_maker).then_some(id)
}

/// Whether an ARN follows a gateway's route, as in LiteLLM's `bedrock/converse/arn:…`.
pub(super) fn is_routed_arn(name: &str) -> bool {
    name.contains("/arn:")
}

fn after<'a>(name: &'a str, prefixes: &str) -> Option<&'a str> {
    let (head, rest) = name.split_once('.')?;
    let begins_a_name = rest.starts_with(|c: char| c.is_ascii_alphabetic());
    (begins_a_name && prefixes.split(' ').any(|prefix| prefix == head)).then_some(rest)
}

/// Whether it is OpenRouter's `~maker/line-latest`, which only looks like a path in a home.
pub(super) fn is_router_alias(name: &str) -> bool {
    let name = name.strip_prefix("openrouter/").unwrap_or(name);
    let parts = name.strip_prefix('~').and_then(|rest| rest.split_once('/'));
    parts.is_some_and(|(maker, line)| {
        !maker.is_empty() && !line.contains('/') && undecorated(line).ends_with("-latest")
    })
}

/// Whether an undecorated name ends in `-latest` and gives no version, as `gemini-flash-latest`.
/// With one, as in `grok-4-latest`, only the snapshot is left open.
pub(super) fn leaves_version_open(name: &str) -> bool {
    let line = name.strip_suffix("-latest").or_else(|| name.strip_suffix("@latest"));
    let is_no_version = |word: &str| is_size(word) || !word.contains(|c: char| c.is_ascii_digit());
    line.is_some_and(|line| line.split(['-', '.']).all(is_no_version))
}

/// Whether the reduced name `model` is `line` with a version, and with no other word.
pub(super) fn is_of_line(model: &str, line: &str) -> bool {
    let words: Vec<&str> = model.split('-').collect();
    let is_version = |at: usize| {
        // The 1 of `1.5b` belongs to the size.
        let begins_size = words.get(at + 1).is_some_and(|next| is_size(next));
        let number = words[at].strip_prefix(['v', 'k', 'm']).unwrap_or(words[at]);
        (is_number(number) && !begins_size) || matches!(words[at], "preview" | "exp")
    };
    let rest = (0..words.len()).filter(|&at| !is_version(at)).map(|at| words[at]);
    rest.eq(line.split('-'))
}

fn is_size(word: &str) -> bool {
    word.strip_suffix(['b', 'm']).is_some_and(is_number)
}
