# Copy to .github/workflows/, and make the job a required check.
name: Receipts

# With pull_request_target this file comes from the default branch, so a pull request cannot edit
# its own gate. Nothing here checks out or runs the pull request's code; add no step that does.
on:
  pull_request_target:
    types: [opened, synchronize, reopened, edited] # edited: the base may have changed

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: OWNER/modelgov@COMMIT # the repository that you get modelgov from
        with:
          require-evidence: wire
