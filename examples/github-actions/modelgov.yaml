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
witness: { anthropic: "https://api.anthropic.com" }
require_evidence: wire
# The tests have no network. Fetch what they need in an earlier step of the job, or list `hosts`.
isolation: full
