# Claude Code builds, and Codex reviews whatever passes the tests.
tool: claude
aliases:
  strong: { claude: { model: opus, effort: high }, codex: gpt-5.5 }
  fast: { claude: haiku }
defaults: { model: fast }

steps:
  - id: build
    workspace: write
    prompt: "Make the tests pass. Last time: {{ feedback }}"
  - id: test
    command: cargo test
  - id: review # skipped, and not paid for, while `test` fails
    tool: codex
    model: strong
    gate: true # may reject the iteration
    prompt: "Review this change: {{ diff }}"

check: [cargo, test]
protected: ["tests/**", Cargo.toml]
limits: { iterations: 5, usd: 10, timeout: 2h, command_timeout: 30m }

# Codex never says which model answered, so only the wire can show it.
witness: { anthropic: "https://api.anthropic.com", openai: "https://api.openai.com/v1" }
require_evidence: wire
