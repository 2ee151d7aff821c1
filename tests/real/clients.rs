//! Programs that modelgov has no driver for, under `modelgov exec` with a dollar cap and no glue.

use std::{os::unix::fs::symlink, process::Command};

use camino::Utf8Path;

use crate::{
    interactive::{is_proved, proved_accounting},
    provider::Turn,
    rig::{Rig, offline},
    support::{Finish, Output, PROJECT},
};

const CLAUDE: &str = "claude-sonnet-4-5";
const GPT: &str = "gpt-4o";

/// Asks the model in `argv[1]` until it has `argv[2]` answers, streamed and whole in turn.
const LANGCHAIN: &str = r#"
import sys
if sys.argv[1].startswith("claude"):
    from langchain_anthropic import ChatAnthropic as Chat
else:
    from langchain_openai import ChatOpenAI as Chat
chat = Chat(model=sys.argv[1], max_tokens=100)
for round in range(int(sys.argv[2])):
    parts = chat.stream("Name a colour") if round % 2 else [chat.invoke("Name a colour")]
    print("".join(part.text for part in parts))
"#;

/// Asks the model in `$1` until it has `$2` answers.
const CURL: &str = r#"
for round in $(seq "$2"); do
  curl -sS --fail-with-body "$OPENAI_BASE_URL/chat/completions" \
    -H "Authorization: Bearer $OPENAI_API_KEY" -H 'Content-Type: application/json' \
    -d '{"model": "'"$1"'", "max_tokens": 100, "messages": [{"role": "user", "content": "Name a colour"}]}' || exit
done
"#;

fn rig() -> Rig {
    let rig = Rig::new();
    let tools = Utf8Path::new(PROJECT).join(".tools");
    assert!(tools.join("langchain/pinned").exists(), "run .ci/install/clients.sh");
    symlink(tools.join("aider/bin/aider"), rig.bin.join("aider")).unwrap();
    symlink("/usr/bin/curl", rig.bin.join("curl")).unwrap();
    rig.script(rig.bin.join("with-curl"), CURL);
    let program = rig.write(rig.root.join("ask.py"), LANGCHAIN);
    let python = tools.join("langchain/bin/python");
    rig.script(rig.bin.join("with-langchain"), &format!(r#"exec '{python}' '{program}' "$@""#));
    rig
}

/// `modelgov exec`, for a user whose environment names the provider.
fn exec(rig: &Rig, line: &str) -> Command {
    let mut command = rig.command(&format!("exec {line}"));
    command.env("OPENAI_BASE_URL", format!("{}/v1", rig.provider.url));
    command
}

/// Each script, with a model that it can ask.
const ASKERS: [(&str, &str); 3] =
    [("with-curl", GPT), ("with-langchain", CLAUDE), ("with-langchain", GPT)];

fn ask(rig: &Rig, cap: &str, (script, model): (&str, &str), times: usize) -> Output {
    rig.provider.script(vec![Turn::say("Vermilion"); times]);
    exec(rig, &format!("--model {model} --budget-usd {cap} -- {script} {model} {times}")).finish()
}

#[test]
#[ignore = "needs aider and LangChain; .ci/run runs it"]
fn langchain_and_curl_finish_under_a_dollar_cap() {
    offline(|| {
        for asker in ASKERS {
            let rig = rig();
            let output = ask(&rig, "1", asker, 4).expect(0).says(["Answered by", asker.1]);
            assert_eq!(output.stdout.matches("Vermilion").count(), 4, "{output:?}");
            if asker == ("with-langchain", GPT) {
                // With a base URL set, it does not ask for a stream's usage.
                let accounting = proved_accounting(&rig);
                let tokens = |name: &str| accounting[name].as_u64().unwrap();
                let (booked, real) = (tokens("settled_tokens"), rig.provider.tokens());
                assert!(tokens("estimated_tokens") > 0 && (real..2 * real).contains(&booked));
            } else {
                is_proved(&rig);
            }
        }
    });
}

#[test]
#[ignore = "needs aider and LangChain; .ci/run runs it"]
fn langchain_and_curl_are_stopped_at_the_cap_and_at_a_swap() {
    offline(|| {
        for asker in ASKERS {
            let capped = rig();
            let output = ask(&capped, "0.005", asker, 1000).expect(over_budget());
            assert!((2..500).contains(&capped.provider.requests().len()), "{output:?}");

            let swapped = rig();
            swapped.provider.swap("sparrow-1");
            let output = ask(&swapped, "1", asker, 4).expect(19).says(["sparrow-1"]);
            assert!(!output.stdout.contains("Vermilion"), "{output:?}");
            assert_eq!(swapped.provider.requests().len(), 1);
        }
    });
}

fn over_budget() -> i32 {
    modelgov::model::Reason::BudgetExceeded.exit_code().into()
}

/// Has aider rewrite a committed file. It asks a weaker model for the commit's message.
fn aider(rig: &Rig, cap: &str) -> Output {
    rig.write("colour.txt", "grey\n");
    rig.commit();
    rig.provider.script([Turn::say("colour.txt\n```\nvermilion\n```\n")]);
    let flags = format!("--model {CLAUDE} --helper haiku --budget-usd {cap}");
    let aider = format!(
        "aider --model {CLAUDE} --edit-format whole --yes-always --no-check-update --no-analytics \
         --no-show-release-notes --message 'Brighten it' colour.txt"
    );
    exec(rig, &format!("{flags} -- {aider}")).finish()
}

#[test]
#[ignore = "needs aider and LangChain; .ci/run runs it"]
fn aider_edits_and_commits_under_a_dollar_cap_and_is_stopped_at_a_swap() {
    offline(|| {
        let honest = rig();
        aider(&honest, "1").expect(0).says(["Answered by", CLAUDE, "haiku"]);
        assert_eq!(honest.git("show HEAD:colour.txt"), "vermilion");
        is_proved(&honest);

        let swapped = rig();
        swapped.provider.swap("sparrow-1");
        aider(&swapped, "1").expect(19).says(["sparrow-1"]);
        assert_eq!(swapped.read("colour.txt"), "grey\n");
    });
}
