tool: claude
steps:
  - id: build
    model: sonnet
    workspace: write
    prompt: Add a line to draft.txt.
  - id: count
    command: test "$(wc -l <draft.txt)" -ge 2
check: [test, -s, draft.txt]
limits: { iterations: 5, usd: 2 }
prices:
  sonnet: { input: 1000, output: 7500 }
