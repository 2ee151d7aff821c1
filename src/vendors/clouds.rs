//! The clients that call a cloud: what switches each on, where it goes, and what sends it elsewhere.

use super::aws;
use crate::model::{
    Tool,
    WireFormat::{self, Azure, Bedrock, CodeAssist, Vertex},
    text::is_on,
};

/// Gives the value of a variable, as a client would see it.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// A tool or an SDK, as a client of one cloud.
#[derive(Clone, Copy, Debug)]
pub struct CloudClient {
    /// The cloud, as a person calls it.
    pub cloud: &'static str,
    /// The key of `witness` that serves it.
    pub format: WireFormat,
    /// The agent CLI that calls this cloud when a variable is on, and that variable.
    pub switch: Option<(Tool, &'static str)>,
    /// The variable that gives its base URL.
    pub url_variable: &'static str,
    /// What follows the host in its usual base URL.
    pub path: &'static str,
    /// Its usual host, if the variables are enough to tell.
    host: fn(Lookup) -> Option<String>,
}

impl CloudClient {
    /// Its switch, if that is on.
    pub fn switched_on(self, lookup: Lookup) -> Option<&'static str> {
        let (_, variable) = self.switch?;
        lookup(variable).is_some_and(|value| is_on(&value)).then_some(variable)
    }

    /// The variable by which the user has given it a base URL.
    pub fn given_by(self, lookup: Lookup) -> Option<&'static str> {
        let other = match (self.format, self.switch) {
            (Bedrock, _) if self.url_variable == AWS_SDKS.url_variable => Some(aws::ENDPOINT_URL),
            // No Azure host is anyone's default, so a resource's name is as good as a URL.
            (Azure, Some(_)) => Some(FOUNDRY_RESOURCE),
            _ => None,
        };
        [self.url_variable].into_iter().chain(other).find(|name| lookup(name).is_some())
    }

    /// That base URL.
    pub fn given_url(self, lookup: Lookup) -> Option<String> {
        match self.given_by(lookup)? {
            FOUNDRY_RESOURCE => self.usual_url(lookup),
            name => Some(lookup(name)?.trim_end_matches('/').into()),
        }
    }

    fn usual_url(self, lookup: Lookup) -> Option<String> {
        Some(format!("https://{}{}", (self.host)(lookup)?, self.path))
    }

    /// Where its requests go, as `witness` names it: without the part that differs by client.
    pub fn upstream(self, lookup: Lookup) -> Option<String> {
        let url = self.given_url(lookup).or_else(|| self.usual_url(lookup))?;
        Some(url.strip_suffix(self.path).unwrap_or(&url).into())
    }

    /// What to add to the witness's address, so that its requests arrive at `upstream` as they
    /// would have with no witness.
    pub fn suffix(self, upstream: &str, lookup: Lookup) -> &'static str {
        let upstream = upstream.trim_end_matches('/');
        let is_whole = self.given_url(lookup).is_some_and(|url| url == upstream);
        if is_whole || upstream.ends_with(self.path) { "" } else { self.path }
    }

    /// Whether the user has given it `upstream`. `None` if they have given it no base URL.
    pub fn is_given(self, upstream: &str, lookup: Lookup) -> Option<bool> {
        let url = self.given_url(lookup)?;
        let rest = url.strip_prefix(upstream.trim_end_matches('/'));
        Some(rest.is_some_and(|rest| rest.is_empty() || rest == self.path))
    }
}

/// Foundry's clients refuse to have both this and a base URL.
pub const FOUNDRY_RESOURCE: &str = "ANTHROPIC_FOUNDRY_RESOURCE";

/// AWS's own SDKs, such as boto3.
const AWS_SDKS: CloudClient = CloudClient {
    cloud: "Amazon Bedrock",
    format: Bedrock,
    switch: None,
    url_variable: Bedrock.base_url_variable(),
    path: "",
    host: |lookup| {
        let is_fips = lookup(aws::USE_FIPS).is_some_and(|it| it.eq_ignore_ascii_case("true"));
        let service = if is_fips { "bedrock-runtime-fips" } else { "bedrock-runtime" };
        Some(format!("{service}.{}.amazonaws.com", lookup(aws::REGION)?))
    },
};

/// OpenAI's SDKs, and Codex, on Bedrock.
pub const OPENAI_ON_MANTLE: CloudClient = CloudClient {
    url_variable: "AWS_BEDROCK_BASE_URL",
    path: "/openai/v1",
    host: |lookup| Some(format!("bedrock-mantle.{}.api.aws", lookup(aws::REGION)?)),
    ..AWS_SDKS
};

/// Codex's other provider for Bedrock.
pub const OPENAI_ON_BEDROCK: CloudClient = CloudClient { host: AWS_SDKS.host, ..OPENAI_ON_MANTLE };

/// OpenAI's SDKs on Azure.
const AZURE_SDKS: CloudClient = CloudClient {
    cloud: "Azure OpenAI",
    format: Azure,
    switch: None,
    url_variable: Azure.base_url_variable(),
    path: "",
    host: |_| None,
};

/// Codex on Azure.
pub const OPENAI_ON_AZURE: CloudClient = CloudClient { path: "/openai/v1", ..AZURE_SDKS };

/// Gemini CLI with a Google login.
pub const CODE_ASSIST: CloudClient = CloudClient {
    cloud: "Google Code Assist",
    format: CodeAssist,
    switch: Some((Tool::Gemini, "GOOGLE_GENAI_USE_GCA")),
    url_variable: CodeAssist.base_url_variable(),
    path: "",
    host: |_| Some("cloudcode-pa.googleapis.com".into()),
};

/// Google's clients on Vertex AI.
pub const GEMINI_ON_VERTEX: CloudClient = CloudClient {
    cloud: "Vertex AI",
    format: Vertex,
    switch: Some((Tool::Gemini, "GOOGLE_GENAI_USE_VERTEXAI")),
    url_variable: Vertex.base_url_variable(),
    path: "",
    host: |lookup| {
        // An API key needs no location.
        let with_key = || lookup("GOOGLE_API_KEY").map(|_| "global".into());
        Some(vertex_host(&lookup("GOOGLE_CLOUD_LOCATION").or_else(with_key)?))
    },
};

/// Those that variables steer. For each key of `witness`, the most usual comes first.
pub const CLOUD_CLIENTS: [CloudClient; 13] = [
    AWS_SDKS,
    CloudClient {
        switch: Some((Tool::Claude, "CLAUDE_CODE_USE_BEDROCK")),
        url_variable: "ANTHROPIC_BEDROCK_BASE_URL",
        ..AWS_SDKS
    },
    CloudClient {
        switch: Some((Tool::Claude, "CLAUDE_CODE_USE_MANTLE")),
        url_variable: "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
        path: "/anthropic",
        ..OPENAI_ON_MANTLE
    },
    CloudClient {
        cloud: "AWS",
        switch: Some((Tool::Claude, "CLAUDE_CODE_USE_ANTHROPIC_AWS")),
        url_variable: "ANTHROPIC_AWS_BASE_URL",
        host: |lookup| Some(format!("aws-external-anthropic.{}.api.aws", lookup(aws::REGION)?)),
        ..AWS_SDKS
    },
    OPENAI_ON_MANTLE,
    // LiteLLM.
    CloudClient { url_variable: "AWS_BEDROCK_RUNTIME_ENDPOINT", ..AWS_SDKS },
    CloudClient {
        switch: Some((Tool::Claude, "CLAUDE_CODE_USE_VERTEX")),
        url_variable: "ANTHROPIC_VERTEX_BASE_URL",
        path: "/v1",
        host: |lookup| Some(vertex_host(&lookup("CLOUD_ML_REGION")?)),
        ..GEMINI_ON_VERTEX
    },
    GEMINI_ON_VERTEX,
    CloudClient {
        cloud: "Google Cloud",
        switch: Some((Tool::Claude, "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD")),
        url_variable: "ANTHROPIC_GOOGLE_CLOUD_BASE_URL",
        host: workspace_on_google_cloud,
        ..GEMINI_ON_VERTEX
    },
    AZURE_SDKS,
    CloudClient {
        cloud: "Microsoft Foundry",
        switch: Some((Tool::Claude, "CLAUDE_CODE_USE_FOUNDRY")),
        url_variable: "ANTHROPIC_FOUNDRY_BASE_URL",
        path: "/anthropic",
        host: |lookup| Some(format!("{}.services.ai.azure.com", lookup(FOUNDRY_RESOURCE)?)),
        ..AZURE_SDKS
    },
    // LiteLLM.
    CloudClient { url_variable: "AZURE_API_BASE", ..AZURE_SDKS },
    CODE_ASSIST,
];

/// The clients of the cloud that `format` is for.
pub fn cloud_clients(format: WireFormat) -> impl Iterator<Item = CloudClient> + Clone {
    CLOUD_CLIENTS.into_iter().filter(move |client| client.format == format)
}

fn vertex_host(location: &str) -> String {
    match location {
        "global" => "aiplatform.googleapis.com".into(),
        "us" | "eu" => format!("aiplatform.{location}.rep.googleapis.com"),
        _ => format!("{location}-aiplatform.googleapis.com"),
    }
}

fn workspace_on_google_cloud(lookup: Lookup) -> Option<String> {
    let own = |name: &str| lookup(&format!("ANTHROPIC_GOOGLE_CLOUD_{name}"));
    let project = own("PROJECT").or_else(|| lookup("GOOGLE_CLOUD_PROJECT"))?;
    let (location, workspace) = (own("LOCATION").unwrap_or("global".into()), own("WORKSPACE_ID")?);
    Some(format!(
        "claude.googleapis.com/v1/projects/{project}/locations/{location}/workspaces/{workspace}/invoke"
    ))
}

/// The region that a cloud's own `host` serves.
pub fn region_of(host: &str) -> Option<&str> {
    match Vec::from_iter(host.split('.'))[..] {
        ["bedrock-runtime" | "bedrock-runtime-fips", region, "amazonaws", "com"]
        | ["bedrock-mantle" | "aws-external-anthropic", region, "api", "aws"]
        | ["aiplatform", region, "rep", "googleapis", "com"] => Some(region),
        ["aiplatform", "googleapis", "com"] => Some("global"),
        [first, "googleapis", "com"] => first.strip_suffix("-aiplatform"),
        _ => None,
    }
}

/// The host that takes a request which is signed for `service`, if that is not `host`, which is
/// AWS's own. A signature for `bedrock` itself does not tell, since some clients give Mantle one.
pub fn other_aws_host(service: &str, host: &str) -> Option<String> {
    let has_its_own = matches!(service, "bedrock-mantle" | "aws-external-anthropic");
    let own = format!("{service}.{}.api.aws", region_of(host)?);
    (has_its_own && own != host).then_some(own)
}

/// Whether `host` is a resource of Azure's, where a request names a deployment and not a model.
pub fn is_azure_host(host: &str) -> bool {
    let services = [".openai", ".services.ai", ".cognitiveservices"];
    let rest = host.strip_suffix(".azure.com").or(host.strip_suffix(".azure.us"));
    rest.is_some_and(|rest| services.iter().any(|service| rest.ends_with(service)))
        || host.ends_with(".api.cognitive.microsoft.com")
}
