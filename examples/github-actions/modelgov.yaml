# The policy that the job runs under, and that the gate holds its receipt to.
tool: claude
defaults: { model: sonnet }
steps:
  - id: fix
    workspace: write
    prompt: "Make the tests pass without changing them. They now say: {{ feedback }}"
check: [make, test]
protected: ["tests/**", Makefile, ".github/**"]
limits: { iterations: 3, usd: 5, timeout: 30m }
prices: # USD per million tokens: put in your own
  sonnet: { input: 3, cached_input: 0.3, cache_write: 3.75, output: 15 }
  haiku: { input: 1, cached_input: 0.1, cache_write: 1.25, output: 5 }
witness: { anthropic: "https://api.anthropic.com" }
require_evidence: wire
