//! What sets the agent CLIs apart before one is started.

use crate::model::{Evidence, Tool, WireFormat};

/// An agent CLI, or a fork that is started like one.
#[derive(Clone, Copy, Debug)]
pub struct Program {
    /// What is looked for on `PATH`.
    pub name: &'static str,
    /// The CLI that it is, or is a fork of.
    pub tool: Tool,
}

impl Program {
    /// Each that a workflow may name.
    pub const ALL: [Self; 8] = [
        Self { name: "claude", tool: Tool::Claude },
        Self { name: "codex", tool: Tool::Codex },
        Self { name: "opencode", tool: Tool::OpenCode },
        Self { name: "gemini", tool: Tool::Gemini },
        Self { name: "claude-internal", tool: Tool::Claude },
        Self { name: "tclaude", tool: Tool::Claude },
        Self { name: "codex-internal", tool: Tool::Codex },
        Self { name: "tcodex", tool: Tool::Codex },
    ];

    /// The names of them all.
    pub fn names() -> [&'static str; 8] {
        Self::ALL.map(|program| program.name)
    }

    /// The one called `name`.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|program| program.name == name)
    }

    /// The keys under which a file may speak of it: its own name, then its base tool's.
    pub fn keys(self) -> [String; 2] {
        [self.name.into(), self.tool.to_string()]
    }
}

impl Tool {
    /// The best evidence that its own output gives.
    pub fn evidence(self) -> Evidence {
        match self {
            Self::Claude | Self::Gemini => Evidence::Tool,
            Self::Codex | Self::OpenCode => Evidence::Requested,
        }
    }

    /// Whether it lists the models that answered without saying which part of the work each did.
    pub fn hides_threads(self) -> bool {
        self == Self::Gemini
    }

    /// Whether its output estimates a cost.
    pub fn estimates_cost(self) -> bool {
        matches!(self, Self::Claude | Self::OpenCode)
    }

    /// Whether it has a figure for any model at all. Else it says 0 for one that it does not know.
    pub fn prices_every_model(self) -> bool {
        self == Self::Claude
    }

    /// Whether it gives its usage only as the sum of a whole turn.
    pub fn counts_whole_turns(self) -> bool {
        self == Self::Codex
    }

    /// Whether its requests say how long a reply may be.
    pub fn limits_output(self) -> bool {
        self != Self::Codex
    }

    /// The models that its side calls may use when a workflow lists no `helpers`.
    pub fn default_helpers(self) -> &'static [&'static str] {
        match self {
            Self::Claude => &["haiku"],
            Self::Gemini => &["flash", "flash-lite"],
            Self::Codex | Self::OpenCode => &[],
        }
    }

    /// The wire format that it speaks. `None` if its settings choose one for each provider.
    pub fn wire_format(self) -> Option<WireFormat> {
        match self {
            Self::Claude => Some(WireFormat::Anthropic),
            Self::Codex => Some(WireFormat::OpenAi),
            Self::Gemini => Some(WireFormat::Gemini),
            Self::OpenCode => None,
        }
    }

    /// The wire formats of the clouds that its settings can send it to instead.
    pub fn cloud_formats(self) -> &'static [WireFormat] {
        match self {
            Self::Claude => &[WireFormat::Bedrock, WireFormat::Vertex, WireFormat::Azure],
            Self::Codex => &[WireFormat::Bedrock, WireFormat::Azure],
            Self::Gemini => &[WireFormat::Vertex, WireFormat::CodeAssist],
            Self::OpenCode => &[],
        }
    }

    /// Whether it may ask the upstream of `format`, if that is the host of `maker`, for `model`.
    pub fn may_call(self, format: WireFormat, model: &str, maker: &str) -> bool {
        match self.wire_format() {
            Some(own) => own == format,
            None => model.split('/').next() == Some(&maker.replace('-', "")),
        }
    }

    /// A model for a first workflow. `None` if the tool belongs to no maker.
    pub fn first_model(self) -> Option<&'static str> {
        match self {
            Self::Claude => Some("sonnet"),
            Self::Codex => Some("gpt-5.5"),
            Self::Gemini => Some("pro"),
            Self::OpenCode => None,
        }
    }

    /// Whether it takes a model as `PROVIDER/MODEL`, which `TOOL models` lists.
    pub fn needs_provider(self) -> bool {
        self == Self::OpenCode
    }

    /// The setting that switches an agent off, after which the tool silently runs without it.
    pub fn agent_off_switch(self) -> Option<&'static str> {
        (self == Self::OpenCode).then_some("disable")
    }
}
