//! `report --html`. With `MODELGOV_SCREENSHOTS=DIR`, the browser test keeps its pictures there.

use std::process::Command;

use camino::Utf8PathBuf;
use serde_json::Value;

use crate::{
    samples,
    scribe::{Scribe, signer},
    support::{Finish, Sandbox},
};

fn page(run: &Scribe) -> (Sandbox, String) {
    let sandbox = signer();
    run.publish_at(&sandbox.work.join("run"));
    sandbox.modelgov("report run --html page.html").expect(0);
    let page = sandbox.read("page.html");
    (sandbox, page)
}

#[test]
fn the_verdict_comes_first_and_then_the_timeline_spend_and_score() {
    let (_, page) = page(&samples::clean());
    let parts =
        ["<h1>The run succeeded, on the planned", "$6.05", "Timeline", "cap $10.00", "target 90"];
    let places = parts.map(|part| page.find(part).unwrap_or_else(|| panic!("no `{part}`")));
    assert!(places.is_sorted(), "{places:?}");
    assert!(!["<script", "src=", "url(", "@import"].iter().any(|fetch| page.contains(fetch)));
}

#[test]
fn ten_thousand_calls_make_a_small_page_that_still_shows_the_one_in_doubt() {
    let (_, page) = page(&samples::long());
    assert!(page.len() < 250_000, "{} bytes", page.len());
    assert!(page.contains("201 of 10,000 calls"));
    assert!(page.contains("Iteration 2,001: model unknown, unverified"));
}

fn chromium(sandbox: &Sandbox, arguments: &[&str]) -> String {
    let mut chromium = Command::new("chromium");
    chromium.current_dir(&sandbox.work).env("HOME", &sandbox.home);
    chromium.arg(format!("--user-data-dir={}", sandbox.root.join("profile")));
    let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
        --disable-background-networking --disable-component-update --hide-scrollbars";
    chromium.args(quiet.split_whitespace());
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium.args(arguments).finish().expect(0).stdout
}

/// Lays the page out in a phone's width and a desktop's, and reports on each.
const INSPECTOR: &str = r#"<iframe src=page.html width=375></iframe><iframe src=page.html width=1200></iframe>
<script>onload = () => document.body.textContent = JSON.stringify(Array.from(frames, ({document: page}) => ({
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  foreign: page.querySelectorAll('script, img, a, [onerror]').length,
  emblem: page.querySelector('.emblem').offsetWidth,
  thinnest: Math.min(...Array.from(page.querySelectorAll('.lane .bar'), bar => bar.offsetWidth)),
  id: page.querySelector('header code').textContent.slice(0, 15),
})))</script>"#;

#[test]
#[ignore = "needs Chromium; .ci/run runs it"]
fn in_a_browser_each_page_is_styled_fits_its_window_and_keeps_names_as_text() {
    let keep = std::env::var("MODELGOV_SCREENSHOTS").map(Utf8PathBuf::from).ok();
    for (name, run) in [
        ("clean", samples::clean()),
        ("drifted", samples::drifted()),
        ("long", samples::long()),
        ("hostile", samples::hostile()),
    ] {
        let (sandbox, page) = page(&run);
        sandbox.write("inspector.html", INSPECTOR);
        let dom =
            chromium(&sandbox, &["--allow-file-access-from-files", "--dump-dom", "inspector.html"]);
        let found = html_escape::decode_html_entities(
            &dom[dom.find('[').unwrap()..=dom.rfind(']').unwrap()],
        );
        for layout in serde_json::from_str::<[Value; 2]>(&found).unwrap() {
            assert_eq!(
                [&layout["overflow"], &layout["foreign"], &layout["emblem"]],
                [0, 0, 42],
                "{name}"
            );
            assert!(layout["thinnest"].as_u64() >= Some(1), "{name}: {layout}");
            assert_eq!(layout["id"], format!("{:.15}", run.governor.start().run_id));
        }
        if let Some(directory) = &keep {
            sandbox.write(directory.join(format!("{name}.html")), page);
            let picture = format!("--screenshot={directory}/{name}.png");
            chromium(&sandbox, &[&picture, "--window-size=1120,1150", "page.html"]);
        }
    }
}
