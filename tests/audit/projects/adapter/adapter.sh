#!/bin/sh
# Each call costs $0.25 and adds a line to draft.txt. Two lines pass. SERVED swaps the model.
set -eu
for request; do :; done
field() { sed -n "s/^  \"$1\": \"\{0,1\}\([^\",]*\).*/\1/p" "$request"; }
reply() {
    run=$(field run_id) iteration=$(field iteration)
    printf '{"schema_version":1,"run_id":"%s","iteration":%d,"phase":"exec","calls":[' "$run" "$iteration"
    printf '{"id":"%s/%06d/exec/builder","phase":"builder",%s,' "$run" "$iteration" "$2"
    printf '"model":{"provider":"offline","model_id":"%s"}}]}\n' "$1"
}
case $1 in
reserve) reply small '"max_microusd":250000,"max_tokens":100' ;;
work) echo "a line by $2" >>draft.txt ;;
usage) reply "${SERVED:-small}" '"status":"actual","microusd":250000,"tokens":100' ;;
check) test "$(wc -l <draft.txt)" -ge 2 ;;
esac
