//! `runs --all`, `--since`, `--by repo|day|label:KEY` and `--html`.

use serde_json::{Value, json};

use crate::{
    project, samples,
    scribe::{self, Scribe, signer},
    support::{Finish, PROJECT, Sandbox, snapshot},
    team::{KEYS, Team},
};

const OPUS: &str = "claude-opus-5";

fn json(sandbox: &Sandbox, flags: &str) -> Value {
    sandbox.modelgov(&format!("runs --json {flags}")).expect(0).json()
}

/// These two fields of each group, or else of each run.
fn pairs(result: &Value, fields: [&str; 2]) -> Value {
    let rows = result.get("groups").unwrap_or(&result["runs"]).as_array().unwrap();
    rows.iter().map(|row| json!(fields.map(|field| &row[field]))).collect()
}

#[test]
fn every_run_counts_once_after_a_push_a_prune_and_the_loss_of_its_checkout() {
    let sandbox = project::adapter();
    sandbox.git("remote add origin https://me:secret@example.com/team/app.git");
    sandbox.git("worktree add -q ../branch");
    sandbox.git("clone -q . ../other");
    sandbox.git("clone -q --bare . ../remote.git");
    for workdir in [".", "../branch", "../other"] {
        sandbox.modelgov(&format!("run --run-id same --workdir {workdir}")).expect(0);
    }
    sandbox.modelgov("push ../remote.git").expect(0);
    sandbox.modelgov("prune").expect(0);
    for gone in ["branch", "other"] {
        std::fs::remove_dir_all(sandbox.root.join(gone)).unwrap();
    }
    let expected = json!([[sandbox.root.join("other"), "0.50"], ["example.com/team/app", "1.00"]]);
    for place in ["", "--workdir ../home"] {
        let result = json(&sandbox, &format!("--all --by repo {place}"));
        assert_eq!(pairs(&result, ["repo", "cost_usd"]), expected);
        assert_eq!((&result["total"]["runs"], &result["warnings"]), (&json!(3), &json!([])));
    }
}

#[test]
fn a_run_of_the_last_release_is_found_and_its_tools_figure_is_an_estimate() {
    let sandbox = Sandbox::new();
    let stored = format!("{PROJECT}/tests/audit/stored/format-1/broken-stream");
    for file in ["ledger.jsonl", "receipt.json"] {
        let path =
            sandbox.home.join(".local/state/modelgov/app-0123456789abcdef/runs/r1").join(file);
        sandbox.write(path, sandbox.read(format!("{stored}/{file}")));
    }
    let result = json(&sandbox, &format!("--all --trust {stored}/signer.pub.pem"));
    let run = &result["runs"][0];
    assert_eq!([&run["repo"], &run["receipt"]], ["(app-0123456789abcdef)", "signed"]);
    assert_eq!([&run["cost_usd_at_least"], &run["cost_usd_estimated"]], ["0.00", "0.0075"]);
}

#[test]
fn a_fetched_run_is_counted_and_named_until_its_signer_is_trusted() {
    let team = Team::new();
    let author = team.author();
    Scribe::short("theirs", OPUS, Some(OPUS)).publish(&author);
    author.modelgov("push").expect(0);
    let reader = team.reviewer("");
    reader.modelgov("fetch").expect(0);
    assert_eq!(json(&reader, "")["runs"], json!([]));
    let named = "1 run counted without a trusted signature: theirs";
    reader.modelgov("runs --all --by day").expect(0).says([named, "$0.25"]);
    assert_eq!(json(&reader, "--all")["unauthenticated"][0]["counted"], true);
    assert_eq!(json(&reader, &format!("--all --trust {KEYS}"))["unauthenticated"], json!([]));
}

#[test]
fn a_longer_copy_that_a_stranger_pushed_does_not_replace_a_signed_run() {
    let team = Team::new();
    let (author, stranger) = (team.author(), team.reviewer(""));
    Scribe::short("mine", OPUS, Some(OPUS)).publish(&author);
    let mut forged = Scribe::start("mine", 1, scribe::policy(&[("build", OPUS)]));
    for exit in [1, 0] {
        forged.iterate().prompt("build", Some(OPUS), 900_000, 1).check(exit, 0).judge();
    }
    forged.halt().key = modelgov::receipt::SigningKey::generate().unwrap();
    forged.publish(&stranger);
    stranger.modelgov("push").expect(0);
    author.modelgov("fetch").expect(0);
    let result = json(&author, "--all");
    assert_eq!(result["total"]["cost_usd"], "0.25");
    let doubt = &result["unauthenticated"][0];
    assert_eq!((&doubt["receipt"], &doubt["counted"]), (&json!("untrusted"), &json!(false)));
}

/// On four days: a count, an estimate, an unknown cost, and a run that has not ended.
fn four_days() -> Sandbox {
    let sandbox = signer();
    for (day, team, served) in
        [(1, "pay", Some(OPUS)), (2, "pay", Some("other")), (3, "=web", None), (4, "", Some(OPUS))]
    {
        let mut policy = scribe::policy(&[("build", OPUS)]);
        policy.prices.retain(|_| served.is_some());
        let labels = [("team", team)].into_iter().filter(|_| day < 4);
        let mut run =
            Scribe::labelled(&format!("r{day}"), &format!("2027-01-0{day}T23:30Z"), labels, policy);
        run.iterate().prompt("build", served, 25_000, 10_000);
        if day < 4 {
            run.check(0, 0).judge().halt();
        }
        run.publish(&sandbox);
    }
    sandbox
}

#[test]
fn counted_estimated_and_unknown_dollars_stay_apart() {
    let lines = [
        "runs --all",
        "runs --by day",
        "runs --by label:team,model",
        "runs --by label:team --format csv",
        "runs --all --since 2027-01-03 --format csv",
        "runs --since 2027-01-02T23:31Z --by repo --json",
        "runs --since 9999-01-01",
        "runs --since yesterday",
        "runs --by label:",
    ];
    let sandbox = four_days();
    snapshot::check("audit/spend", &lines.map(|line| sandbox.transcript(line)).join("\n"));
}

#[test]
fn an_age_counts_back_from_now() {
    let sandbox = project::clean_run();
    Scribe::labelled("old", "2001-01-01T00:00Z", [], scribe::policy(&[])).publish(&sandbox);
    assert_eq!(pairs(&json(&sandbox, "--since 1d"), ["run", "cost_usd"]), json!([["r1", "0.50"]]));
}

#[test]
fn an_altered_run_is_named_whatever_date_it_gives() {
    let sandbox = four_days();
    sandbox.write(".modelgov/runs/r1/receipt.json", sandbox.read(".modelgov/runs/r2/receipt.json"));
    let result = json(&sandbox, "--all --since 2027-01-03 --by day");
    let doubt = &result["unauthenticated"][0];
    assert_eq!((&doubt["run"], &doubt["counted"]), (&json!("r1"), &json!(false)));
    assert_eq!(result["total"]["runs"], 2);
    sandbox.modelgov("runs --html page.html").expect(0);
    assert!(sandbox.read("page.html").contains("Left out: 1 run, altered or unreadable."));
}

#[test]
fn the_page_charges_each_model_its_own_part_and_lays_drift_to_its_route() {
    let sandbox = signer();
    samples::drifted().publish(&sandbox);
    samples::clean().publish(&sandbox);
    sandbox.command("runs --html page.html").finish().expect(0).says(["Total for 2 runs"]);
    let page = sandbox.read("page.html");
    let row = |name: &str| {
        let row =
            page.split("<tr").skip(1).flat_map(str::lines).find(|row| row.contains(name)).unwrap();
        let cells = row.split('<').filter_map(|tag| Some(tag.split_once('>')?.1.trim()));
        cells.filter(|text| !text.is_empty()).collect::<Vec<_>>().join(" ")
    };
    // The reply that drifted was Sonnet's, and cost $0.43.
    assert_eq!(row(OPUS), "claude-opus-5 2 $7.64 - $7.64");
    assert_eq!(row("claude-sonnet"), "claude-sonnet-5-5 2 $1.87 - $1.87");
    assert_eq!(
        row("api.anthropic"),
        "claude api.anthropic.com 1 (50%) none 2 20270104-093000-412807"
    );
    assert!(page.contains("<dt>Per accepted result</dt><dd>$9.51</dd>"));
}
