models: [sonnet, haiku]
limits: { usd: 2 }
require_evidence: wire
labels: [team]
