#!/usr/bin/env bash
# An adapter's hooks. Its work is that of the stand-in for Claude Code, at $0.25 for each call.
set -eu
request=${*: -1}
field() { sed -n "s/^  \"$1\": \"\{0,1\}\([^\",]*\).*/\1/p" "$request"; }
reply() {
    printf '{"schema_version":1,"run_id":"%s","iteration":%d,%s}' "$(field run_id)" "$(field iteration)" "$1"
}
call() {
    reply "$(printf '"phase":"exec","calls":[{"id":"%s/%06d/exec/builder","phase":"builder",%s,%s}]' \
        "$(field run_id)" "$(field iteration)" "$1" \
        '"model":{"provider":"anthropic","model_id":"claude-sonnet-4-5"}')"
}
case $1 in
reserve) call '"max_microusd":500000' ;;
work) exec claude work >/dev/null ;;
usage)
    case $DOES in
    *mute*) exit 1 ;;
    *huge*) call '"status":"unknown","tokens":5000000' ;;
    *) call '"status":"actual","microusd":250000,"tokens":1300' ;;
    esac
    ;;
check) test "$(wc -l <draft/lines)" -ge 2 ;;
score) reply "\"candidate_id\":\"$(field candidate_id)\",\"reviewed\":true,\"technical\":true,\"value\":$(wc -l <draft/lines)" ;;
esac
