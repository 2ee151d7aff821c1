tool: opencode
defaults: { model: local/qwen3 }
steps:
  - id: summarise
    prompt: Say in one paragraph what the files in this directory are for.
witness: { openai: "http://127.0.0.1:8080/v1" }
require_evidence: wire
limits: { timeout: 15m }
