tool: claude
steps:
  - id: build
    model: sonnet
    workspace: write
    prompt: Make the change.
check: [sh, -c, 'test -e "$HOME/done"']
limits: { iterations: 1 }
