#!/usr/bin/env bash
# Stands in for Claude Code, and does what the words of DOES say. A reply costs $0.0075.
[ "${1-}" = --version ] && exec echo '2.1.300 (Claude Code)'
cat >/dev/null
sonnet=claude-sonnet-4-5 haiku=claude-haiku-4-5 replies=0 helped=

# request MODEL REPLY [HEADER]: goes through the witness, if there is one.
request() {
    [[ ${base-${ANTHROPIC_BASE_URL-}} =~ ^http://(127.0.0.1):([0-9]+)(.*) ]] || return 0
    local body="{\"model\":\"$1\",\"max_tokens\":500,\"stream\":true,\"messages\":[]}"
    exec 3<>"/dev/tcp/${BASH_REMATCH[1]}/${BASH_REMATCH[2]}"
    printf '%s\r\n' "POST ${BASH_REMATCH[3]}${route-/v1/messages} HTTP/1.1" \
        "host: ${BASH_REMATCH[1]}:${BASH_REMATCH[2]}" 'connection: close' \
        'content-type: application/json' "content-length: ${#body}" "x-reply: $2" "${@:3}" '' >&3
    printf %s "$body" >&3
    cat <&3 >/dev/null
}

# say MODEL PARENT
say() {
    printf '{"type":"assistant","parent_tool_use_id":%s,"message":{"id":"m%d","model":"%s",' "$2" $((++said)) "$1"
    echo '"usage":{"input_tokens":1000,"output_tokens":300}}}'
}

echo "{\"type\":\"system\",\"subtype\":\"init\",\"model\":\"$sonnet\"}"
for word in $DOES; do
    case $word in
    ask) request $sonnet whole && say $sonnet null && replies=$((replies + 1)) ;;
    429 | broken | swap) request $sonnet "$word" ;;
    converse) base=$AWS_ENDPOINT_URL_BEDROCK_RUNTIME route=/model/anthropic.$sonnet/converse request $sonnet converse ;;
    helper)
        request $haiku whole 'x-claude-code-agent-id: a1' && say $haiku '"t1"'
        helped=",\"$haiku\":{\"inputTokens\":1000,\"outputTokens\":300,\"costUSD\":0.0025}"
        ;;
    drift) say $haiku null && sleep 30 ;;
    edit) echo 'a line' >>draft/lines ;;
    fail) [ "$(wc -l <draft/lines)" -lt 2 ] || exit 3 ;;
    TERM | KILL) sleep 1 && kill -s "$word" $PPID && sleep 30 ;;
    esac
done
printf '{"type":"result","subtype":"success","result":"Done.","modelUsage":{"%s":' $sonnet
printf '{"inputTokens":%d,"outputTokens":%d,"costUSD":0.%04d}%s}}\n' \
    $((replies * 1000)) $((replies * 300)) $((replies * 75)) "$helped"
