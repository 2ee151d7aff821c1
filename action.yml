name: modelgov gate
description: Fails a pull request unless each file that it changes was changed by governed runs with signed receipts

inputs:
  trust:
    description: The file of public keys whose receipts count, as a path in the base branch
    default: .github/modelgov.pub.pem
  workflow:
    description: The workflow that each run must have kept to, as a path in the base branch. Empty accepts any
    default: modelgov.yaml
  rules:
    description: The rules that each run must have kept to, as a path in the base branch. The base's modelgov.rules.yaml always applies
    default: ""
  require-evidence:
    description: The evidence that every call must match on (adapter, tool, gateway or wire)
    default: ""
  require-isolation:
    description: The isolation that every run must have had (basic or full)
    default: ""
  allow-uncovered:
    description: With `true`, a file that no run covers is only named
    default: "false"
  arguments:
    description: More flags for `modelgov verify`, split at white space
    default: ""
  base:
    description: The branch that the change is for
    default: ${{ github.base_ref }}
  head:
    description: The commit to judge
    default: ${{ github.event.pull_request.head.sha }}
  remote:
    description: The remote of the checkout that has the commits and the receipts
    default: origin

runs:
  using: composite
  steps:
    - name: Build modelgov, unless it is on PATH
      shell: bash
      run: |
        if ! command -v modelgov >/dev/null; then
          # In the checkout, a pull request could choose the toolchain and cargo's settings.
          cd "$GITHUB_ACTION_PATH"
          cargo install --locked --path . --root "$RUNNER_TEMP/modelgov"
          echo "$RUNNER_TEMP/modelgov/bin" >>"$GITHUB_PATH"
        fi

    - name: Fetch the commits and the receipts
      id: fetch
      shell: bash
      env:
        BASE: ${{ inputs.base }}
        HEAD: ${{ inputs.head }}
        REMOTE: ${{ inputs.remote }}
      run: |
        fail() { echo "::error::$1"; exit 30; }
        [ -n "$BASE" ] && [ -n "$HEAD" ] || fail 'Outside a pull request, give the inputs base and head.'
        git rev-parse --git-dir >/dev/null || fail 'Run actions/checkout before this action.'
        options=(--quiet --no-tags --no-recurse-submodules)
        # A shallow clone shows neither the merge base nor when the base last changed a file.
        [ "$(git rev-parse --is-shallow-repository)" = false ] || options+=(--unshallow)
        git fetch "${options[@]}" -- "$REMOTE" "refs/heads/$BASE" "$HEAD" ||
          fail 'Cannot fetch the history of the base and the head. Let actions/checkout keep its credentials.'
        # FETCH_HEAD lists the two in the order in which they were asked for.
        { read -r base _ && read -r head _; } <"$(git rev-parse --git-path FETCH_HEAD)"
        printf 'base=%s\nhead=%s\n' "$base" "$head" >>"$GITHUB_OUTPUT"
        modelgov fetch -- "$REMOTE"

    - name: Verify the range with the keys, the workflow and the rules of the base
      shell: bash
      env:
        BASE: ${{ steps.fetch.outputs.base }}
        HEAD: ${{ steps.fetch.outputs.head }}
        TRUST: ${{ inputs.trust }}
        WORKFLOW: ${{ inputs.workflow }}
        RULES: ${{ inputs.rules }}
        EVIDENCE: ${{ inputs.require-evidence }}
        ISOLATION: ${{ inputs.require-isolation }}
        ALLOW_UNCOVERED: ${{ inputs.allow-uncovered }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: |
        read -r -d '' -a flags <<<"$ARGUMENTS" || true
        [ -z "$WORKFLOW" ] || flags+=("--workflow=$WORKFLOW")
        [ -z "$EVIDENCE" ] || flags+=("--require-evidence=$EVIDENCE")
        [ -z "$ISOLATION" ] || flags+=("--require-isolation=$ISOLATION")
        case $ALLOW_UNCOVERED in
          true) flags+=(--allow-uncovered) ;;
          false) ;;
          *) echo '::error::allow-uncovered is true or false.'; exit 30 ;;
        esac
        # Nothing is read from the pull request's own files, which could name any key or policy.
        scratch=$(mktemp -d "$RUNNER_TEMP/modelgov.XXXXXX")
        git -c core.hooksPath=/dev/null worktree add --quiet --detach "$scratch/base" "$BASE"
        trap 'git worktree remove --force "$scratch/base"' EXIT
        [ -z "$RULES" ] || flags+=("--rules=$RULES")
        [ -z "$(git ls-tree --full-tree "$BASE" modelgov.rules.yaml)" ] || flags+=(--rules=modelgov.rules.yaml)
        # The runner obeys a `##[command]` anywhere in a line of the log, even in a file's name.
        token=${scratch##*/}
        echo "::stop-commands::$token"
        code=0
        (cd "$scratch/base" &&
          modelgov verify --range "$BASE..$HEAD" --trust "$TRUST" --format markdown "${flags[@]}") \
          >"$scratch/summary.md" || code=$?
        [ -s "$scratch/summary.md" ] ||
          echo "### ❌ Nothing was judged (exit $code); the job's log says why" >"$scratch/summary.md"
        tee -a "$GITHUB_STEP_SUMMARY" <"$scratch/summary.md"
        echo "::$token::"
        exit "$code"
