tool: claude
check: [adapter, check]
protected: [README]
steps:
  - id: build
    model: sonnet
    workspace: write
    prompt: 'Add a line. {{ feedback }}'
limits: { iterations: 4, usd: 1 }

continuation: {"receipt_sha256":"1526d1d79db1200dad0f1386694b4af4928b2c2a8388053ecfdcf93cee0f98fd","run_id":"r1","state_sha256":"1ff9325ace3100e250666bfa26e71dbfe1a618af5e04a70f387176d81fe743c3","workdir":"."}
