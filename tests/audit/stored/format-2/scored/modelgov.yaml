schema_version: 1
model_policy:
  mode: explicit
  task: write
  profiles:
    usual: { provider: anthropic, model_id: claude-sonnet-4-5 }
  tasks:
    write:
      roles:
        builder: { profile: usual, reason: It is enough for a draft }
      command: [adapter, work, '{builder.model}']
check: [adapter, check]
metering:
  mode: observed
  reserve: [adapter, reserve]
  usage: [adapter, usage]
candidate: { root: draft, include: [lines] }
score:
  { command: [adapter, score], direction: maximize, min: 0, max: 9, target: 3, min_improvement: 1,
    tolerance: 0, patience: 2 }
