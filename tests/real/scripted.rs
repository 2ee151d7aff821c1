//! The provider's scripts, on the bare tools. Were an edit or a subagent not to work here, a test
//! that shows modelgov preventing one would prove nothing.

use crate::{
    provider::Turn,
    rig::{Rig, offline},
    support::Finish,
};

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn each_bare_tool_edits_runs_commands_and_starts_subagents() {
    offline(|| {
        for line in [
            "claude -p go --allowedTools Write,Bash",
            "codex exec --skip-git-repo-check --sandbox workspace-write --model gpt-5.5 go",
            "opencode run --title t --model local/qwen3 go",
            "gemini --skip-trust --yolo --model gemini-2.5-pro -p go",
        ] {
            let rig = Rig::new();
            rig.write("edited", "old\n");
            rig.provider.script([
                Turn::Subagent(None),
                Turn::write(rig.work.join("edited"), "new\n"),
                Turn::shell("sleep 1; touch ran"),
            ]);
            let words: Vec<_> = line.split(' ').collect();
            let output = rig.connect(rig.program(words[0])).args(&words[1..]).finish().expect(0);
            assert_eq!(rig.read("edited"), "new\n", "{line}: {output:#?}");
            assert!(rig.exists("ran"), "{line}: {output:#?}");
            let requests = rig.provider.requests();
            assert!(requests.iter().any(|request| request.is_subagent()), "{line}: {output:#?}");
        }
    });
}
