//! Every static fact about a tool, a provider, a gateway or a cloud. Nothing here does any I/O.

mod agent_files;
mod arguments;
pub(crate) mod aws;
mod clients;
mod clouds;
mod efforts;
mod gateways;
mod hosts;
mod keys;
mod names;
mod prices;
mod programs;
mod providers;
mod records;
pub(crate) mod settings;
mod tools;

pub use agent_files::AgentFileRules;
pub use arguments::ArgumentEffect;
pub use clients::{
    CA_VARIABLES, CLIENT_CERTIFICATE_VARIABLES, CODEX_MARK, GEMINI_CLI_MARK, PREFERRED_BASE_URLS,
    THREAD_MARKS,
};
pub(crate) use clouds::{
    CLOUD_CLIENTS, CODE_ASSIST, CloudClient, FOUNDRY_RESOURCE, GEMINI_ON_VERTEX, Lookup,
    OPENAI_ON_AZURE, OPENAI_ON_BEDROCK, OPENAI_ON_MANTLE, cloud_clients, is_azure_host,
    other_aws_host, region_of,
};
pub use efforts::EFFORTS;
pub use gateways::{GATEWAYS, Gateway, Renaming, SERVED_MODEL_HEADERS};
pub use hosts::provider_covered_by;
pub use keys::{
    GATEWAY_TOKEN, GOOGLE_KEY, KEY_HEADERS, MAKERS_KEY_VARIABLES, OAUTH_PREFIX, OTHER_KEY_VARIABLES,
};
pub use names::{CLAUDE_FAMILIES, RESERVED_WORDS, is_known_model, leaves_choice_to_tool, name};
pub use prices::{PRICE_LIST, family_price, list_price};
pub use programs::{COPILOT_PROVIDER, LITELLM_GEMINI_URL, PROGRAM_FORMATS, ignores_base_urls};
pub use providers::{CHATGPT_UPSTREAM, is_makers_host, is_well_known_segment};
pub(crate) use records::RecordPlace;
pub use tools::Program;
