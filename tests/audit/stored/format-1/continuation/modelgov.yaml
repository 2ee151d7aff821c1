tool: claude
check: [adapter, check]
protected: [README]
steps:
  - id: build
    model: sonnet
    workspace: write
    prompt: 'Add a line. {{ feedback }}'
limits: { iterations: 4, usd: 1 }
continuation:
  workdir: .
  run_id: r1
  state_sha256: 'dfc9ffc0f103739534cf72fbab6ace19b4199b7ab5d9c3eb14678ea5113a204a'
  receipt_sha256: 'a0b6a5fabec4b8af5fd7953824cea7b174d561bf9ea959fdd94a40450f924c54'
