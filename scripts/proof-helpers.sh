# shellcheck shell=bash
# What the proof scripts share. Each keeps every command's output in OUTDIR, as NAME.json and
# NAME.stderr.

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

absolute() {
  echo "$(CDPATH='' cd -- "$(dirname -- "$1")" && pwd -P)/$(basename -- "$1")"
}

# program PATH-OR-NAME: prints the absolute path of an executable.
program() {
  local path=$1
  [[ -f $path ]] || path=$(command -v -- "$1") || true
  [[ -f $path && -x $path ]] || fail "$1 is not an executable"
  absolute "$path"
}

# begin BINARY OUTDIR: sets $binary and $out.
begin() {
  command -v jq >/dev/null || fail "jq is not installed"
  binary=$(program "$1")
  mkdir -p -- "$2"
  out=$(CDPATH='' cd -- "$2" && pwd -P)
  [[ -z $(ls -A "$out") ]] || fail "$out is not empty; give a new directory"
  # The signing key and the state are made for this proof, and the user's own are left alone.
  export HOME=$out/home
  mkdir "$HOME"
  unset XDG_CONFIG_HOME XDG_STATE_HOME MODELGOV_SIGNING_KEY MODELGOV_DETAILED_EXITCODE
}

# expect CODE NAME ARGUMENT...: runs modelgov with --json, which must exit with CODE.
expect() {
  local wanted=$1 name=$2 code=0
  shift 2
  "$binary" "$@" --json >"$out/$name.json" 2>"$out/$name.stderr" || code=$?
  if [[ $code != "$wanted" ]]; then
    cat "$out/$name.stderr" "$out/$name.json" >&2
    fail "$name: exit $code, expected $wanted"
  fi
}

# holds NAME FILTER: a jq filter must be true of that command's output.
holds() {
  [[ $(jq "$2" "$out/$1.json") == true ]] || fail "$1: expected $2 of $(cat "$out/$1.json")"
}

# launched NAME RUN COUNT: the work must have started that many times in the workdir NAME.
launched() {
  local count
  count=$(grep -c '"launch_started"' "$out/$1/.modelgov/runs/$2/ledger.jsonl") || true
  [[ $count == "$3" ]] || fail "$1: the work started $count times, expected $3"
}

passed() {
  printf 'ok  %-14s %s\n' "$1" "$2"
}
