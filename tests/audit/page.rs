//! `report --html` and `runs --html`. With `MODELGOV_SCREENSHOTS=DIR`, the browser test keeps its pictures there.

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

#[test]
fn a_page_of_spend_stays_small_and_keeps_names_as_text() {
    let sandbox = signer();
    samples::organisation(&sandbox, 150, 900);
    samples::hostile().publish_at(&sandbox.work.join(".modelgov/runs/hostile"));
    sandbox.modelgov("runs --all --html page.html").expect(0);
    let page = sandbox.read("page.html");
    assert!(page.len() < 80_000 && page.contains("Spend by 2 weeks and model"), "{}", page.len());
    assert!(page.contains("&lt;script&gt;") && page.contains("Content-Security-Policy"));
    assert!(!["<script", "<img", "\x1b", "\u{202e}"].iter().any(|raw| page.contains(raw)));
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
  emblem: page.querySelector('.emblem')?.offsetWidth,
  thinnest: Math.min(...Array.from(page.querySelectorAll('.lane .bar, .columns i'), bar => bar.offsetWidth)),
  id: page.querySelector('header code')?.textContent.slice(0, 15),
})))</script>"#;

/// What a browser makes of the sandbox's `page.html`, which fits its window and has nothing foreign.
fn layouts(sandbox: &Sandbox, name: &str) -> [Value; 2] {
    sandbox.write("inspector.html", INSPECTOR);
    let dom =
        chromium(sandbox, &["--allow-file-access-from-files", "--dump-dom", "inspector.html"]);
    let found = &dom[dom.find('[').unwrap()..=dom.rfind(']').unwrap()];
    let layouts: [Value; 2] =
        serde_json::from_str(&html_escape::decode_html_entities(found)).unwrap();
    for layout in &layouts {
        assert_eq!([&layout["overflow"], &layout["foreign"]], [0, 0], "{name}");
        assert!(layout["thinnest"].as_u64() >= Some(1), "{name}: {layout}");
    }
    if let Ok(directory) = std::env::var("MODELGOV_SCREENSHOTS").map(Utf8PathBuf::from) {
        sandbox.write(directory.join(format!("{name}.html")), sandbox.read("page.html"));
        let picture = format!("--screenshot={directory}/{name}.png");
        chromium(sandbox, &[&picture, "--window-size=1120,1150", "page.html"]);
    }
    layouts
}

#[test]
#[ignore = "needs Chromium; .ci/run runs it"]
fn in_a_browser_each_page_is_styled_fits_its_window_and_keeps_names_as_text() {
    for (name, run) in [
        ("clean", samples::clean()),
        ("drifted", samples::drifted()),
        ("long", samples::long()),
        ("hostile", samples::hostile()),
    ] {
        for layout in layouts(&page(&run).0, name) {
            assert_eq!(layout["emblem"], 42, "{name}");
            assert_eq!(layout["id"], format!("{:.15}", run.governor.start().run_id));
        }
    }
}

#[test]
#[ignore = "needs Chromium; .ci/run runs it"]
fn in_a_browser_a_page_of_spend_fits_its_window_with_one_run_or_hundreds() {
    let (one, many) = (signer(), signer());
    samples::hostile().publish_at(&one.work.join(".modelgov/runs/hostile"));
    samples::organisation(&many, 300, 42);
    for (name, sandbox) in [("spend-hostile", one), ("spend", many)] {
        sandbox.modelgov("runs --all --html page.html").expect(0);
        layouts(&sandbox, name);
    }
}
