//! The hosts that are known to serve models, which isolation never opens, and those that tools
//! call by themselves.

use super::providers::makers_hosts;
use crate::model::{HostPattern, Tool};

/// Those of clouds, gateways and resellers. `*` stands for any text within one part of a name, and
/// `REGION` for a part such as `eu-west-1`.
const MODEL_HOSTS: &str = "bedrock*.REGION.amazonaws.com bedrock*.REGION.api.aws \
    aws-external-anthropic.REGION.api.aws *aiplatform.googleapis.com aiplatform.*.rep.googleapis.com \
    *cloudcode-pa.googleapis.com claude.googleapis.com *.openai.azure.com *.services.ai.azure.com \
    *.cognitiveservices.azure.com *.api.cognitive.microsoft.com *.api.openai.com claude.ai \
    api.githubcopilot.com api.*.githubcopilot.com models.github.ai openrouter.ai opencode.ai \
    ai-gateway.vercel.sh gateway.ai.cloudflare.com router.huggingface.co api.groq.com \
    api.together.xyz api.together.ai api.fireworks.ai api.cerebras.ai api.deepinfra.com \
    api.perplexity.ai dashscope*.aliyuncs.com";

impl Tool {
    /// Whether it calls `host` by itself and works without it, as for telemetry, updates or plugins.
    pub fn calls_unasked(self, host: &HostPattern) -> bool {
        let hosts = match self {
            Self::Claude => "api.anthropic.com",
            Self::Codex => "chatgpt.com ab.chatgpt.com github.com api.github.com",
            Self::OpenCode => "models.opencode.ai models.dev registry.npmjs.org",
            Self::Gemini => "play.googleapis.com",
        };
        hosts.split(' ').any(|known| known == host.as_str())
    }
}

/// A host of a known provider of models that `pattern` covers.
pub fn provider_covered_by(pattern: &HostPattern) -> Option<&'static str> {
    let given: Vec<&str> = pattern.below().unwrap_or(pattern.as_str()).rsplit('.').collect();
    makers_hosts().chain(MODEL_HOSTS.split(' ')).find(|known| {
        let parts = known.split('.').count();
        let fits =
            if pattern.below().is_some() { parts > given.len() } else { parts == given.len() };
        fits && known.rsplit('.').zip(&given).all(|(known, given)| is_part(known, given))
    })
}

fn is_part(known: &str, given: &str) -> bool {
    match known.split_once('*') {
        Some((start, end)) => given.starts_with(start) && given.ends_with(end),
        None if known == "REGION" => {
            given.matches('-').count() >= 2 && given.ends_with(|c: char| c.is_ascii_digit())
        }
        None => known == given,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provider_is_found_by_name_and_under_a_wildcard() {
        let is_provider = |text: &str| provider_covered_by(&text.parse().unwrap()).is_some();
        for text in [
            "API.Anthropic.com.",
            "*.anthropic.com",
            "*.googleapis.com",
            "us-east5-aiplatform.googleapis.com",
            "*.amazonaws.com",
            "*.eu-west-1.amazonaws.com",
            "bedrock-runtime.us-east-1.amazonaws.com",
            "mine.openai.azure.com",
            "*.azure.com",
        ] {
            assert!(is_provider(text), "{text}");
        }
        for text in [
            "docs.anthropic.com",
            "storage.googleapis.com",
            "*.s3.amazonaws.com",
            "s3.eu-west-1.amazonaws.com",
            "dev.azure.com",
            "*.github.com",
        ] {
            assert!(!is_provider(text), "{text}");
        }
    }
}
