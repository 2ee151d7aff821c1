tool: claude
check: [adapter, check]
protected: [README]
steps:
  - id: build
    model: sonnet
    workspace: write
    prompt: 'Add a line. {{ feedback }}'
prices:
  sonnet: { input: 3, output: 15 }
  haiku: { input: 1, output: 5 }
