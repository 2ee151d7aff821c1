# yaml-language-server: $schema=.modelgov/workflow.schema.json
tool: claude

# The run stops if any other model does the work.
defaults:
  model: sonnet

steps:
  - id: build
    workspace: write
    prompt: |
      Make the tests pass without changing them.
      {{ feedback }}

# The steps repeat until this exits 0. Its output is their `feedback`.
check: [cargo, test]

# The run stops if one of these files changes or appears.
protected: ["**/tests/**", "**/Cargo.toml", ".cargo/config", ".cargo/config.toml"]

limits:
  iterations: 5
  timeout: 1h
  command_timeout: 20m
  usd: 5

# Checks the model of each request and reply on its way to the provider.
witness:
  anthropic: "https://api.anthropic.com"
