tool: claude
check: [adapter, check]
protected: [README]
steps:
  - id: build
    model: sonnet
    workspace: write
    prompt: 'Add a line. {{ feedback }}'
witness:
  anthropic: { url: 'http://provider.invalid', allow_http: true }
prices:
  sonnet: { input: 3, output: 15 }
  haiku: { input: 1, output: 5 }
limits: { iterations: 4, usd: 1 }
