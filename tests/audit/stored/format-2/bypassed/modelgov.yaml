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
witness:
  anthropic: { url: 'http://provider.invalid', allow_http: true }
prices:
  sonnet: { input: 3, output: 15 }
  haiku: { input: 1, output: 5 }
limits: { iterations: 4, usd: 1 }
