# Copy to .github/workflows/. One job lets an agent work. Another, on a machine that the agent never
# touched, pushes the change only if the receipt proves it.
name: Governed change

on: workflow_dispatch

permissions:
  contents: read

env:
  MODELGOV_GIT: ${{ vars.MODELGOV_GIT }}

jobs:
  work:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: cargo install --locked --git "$MODELGOV_GIT" modelgov
      - run: npm install --global @anthropic-ai/claude-code
      # Ubuntu 24.04 denies the namespaces that isolation needs until this is set.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0

      - name: Run under the policy
        env:
          MODELGOV_SIGNING_KEY: ${{ secrets.MODELGOV_SIGNING_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        # `exec` leaves no shell behind with the key in its environment.
        run: exec modelgov run --run-id "ci-$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT"

      - name: Collect the receipt, the report and the change
        if: ${{ !cancelled() }}
        run: |
          out=$RUNNER_TEMP/out
          cp -R ".modelgov/runs/ci-$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT" "$out"
          modelgov report "$out" --trust .github/modelgov.pub.pem --format markdown >> "$GITHUB_STEP_SUMMARY"
          modelgov report "$out" --trust .github/modelgov.pub.pem --html "$out/report.html"
          git add -A
          git diff --cached --binary "$GITHUB_SHA" > "$out/change.patch"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: modelgov-run
          path: ${{ runner.temp }}/out
          overwrite: true

  gate:
    needs: work
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - run: cargo install --locked --git "$MODELGOV_GIT" modelgov
      - uses: actions/download-artifact@v7
        with:
          name: modelgov-run
          path: ${{ runner.temp }}/out

      # The change is only staged, so the key and the policy that are checked out stay as they were.
      - name: Commit the change
        run: |
          git apply --cached --allow-empty "$RUNNER_TEMP/out/change.patch"
          git -c user.name=modelgov -c user.email=modelgov@example.invalid \
            commit --allow-empty -m "Apply governed run $GITHUB_RUN_ID"

      - name: Hold the commit to its receipt
        run: >-
          modelgov verify "$RUNNER_TEMP/out" --trust .github/modelgov.pub.pem
          --workflow modelgov.yaml --base "$GITHUB_SHA" --commit HEAD --require-evidence wire
          --require-isolation full

      - run: git push origin "HEAD:refs/heads/modelgov/$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT"
