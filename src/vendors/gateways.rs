//! The headers in which a provider or a gateway says which model served a request.

/// Headers that name the model which really answered, whatever the body says: OpenAI's on a
/// reroute, and Azure's, whose Responses body only repeats the deployment's name.
pub const SERVED_MODEL_HEADERS: [&str; 3] = ["openai-model", "x-openai-model", "x-ms-served-model"];

/// A gateway, by the headers of its replies.
#[derive(Debug)]
pub struct Gateway {
    /// Any header that starts with this shows that it is in the way.
    pub prefix: &'static str,
    /// Names the model that it sent the request to.
    pub model: &'static str,
    /// Counts the fallbacks that it took.
    pub fallbacks: Option<&'static str>,
    /// Present if it writes a name of its own over the provider's in the body.
    pub renames: Option<Renaming>,
}

/// How a gateway hides the provider's own word.
#[derive(Debug)]
pub struct Renaming {
    /// Names its own group of models, which it may put in the body.
    pub group: &'static str,
    /// What it puts before the names of the provider's headers.
    pub provider_prefix: &'static str,
}

/// Those whose documentation or source gives a header for the model.
pub const GATEWAYS: [Gateway; 6] = [
    Gateway {
        prefix: "x-litellm-",
        model: "x-litellm-model-name",
        fallbacks: Some("x-litellm-attempted-fallbacks"),
        renames: Some(Renaming {
            group: "x-litellm-model-group",
            provider_prefix: "llm_provider-",
        }),
    },
    passing_on("x-bifrost-", "x-bifrost-resolved-model", Some("x-bifrost-fallback-index")),
    passing_on("cf-aig-", "cf-aig-model", Some("cf-aig-step")),
    passing_on("helicone-", "helicone-model", None),
    passing_on("x-kong-", "x-kong-llm-model", None),
    passing_on("ngrok-aig-", "ngrok-aig-model", None),
];

/// A gateway that leaves the provider's name in the body.
const fn passing_on(
    prefix: &'static str,
    model: &'static str,
    fallbacks: Option<&'static str>,
) -> Gateway {
    Gateway { prefix, model, fallbacks, renames: None }
}
