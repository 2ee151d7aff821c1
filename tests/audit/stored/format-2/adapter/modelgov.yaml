schema_version: 1
model_policy:
  mode: explicit
  task: write
  profiles:
    cheap: { provider: offline, model_id: small }
  tasks:
    write:
      roles:
        builder: { profile: cheap, reason: A draft needs no large model }
      command: [sh, adapter.sh, work, "{builder.model}"]
check: [sh, adapter.sh, check]
metering:
  mode: observed
  reserve: [sh, adapter.sh, reserve]
  usage: [sh, adapter.sh, usage]
limits: { iterations: 5, usd: 2 }
