//! The network of `full` isolation, in the binary: what gets out of it, and what is proved.

use std::{
    fs,
    net::{TcpListener, UdpSocket},
    os::unix::fs::symlink,
    process::Command,
    sync::Arc,
};

use camino::{Utf8Path, Utf8PathBuf};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivatePkcs8KeyDer};
use serde_json::{Value, json};

use crate::{
    http::Server,
    provider::Turn,
    rig::{Rig, TOOLS, offline},
    support::{BINARY, Finish, Output, PROJECT},
};

/// An address for documentation, which a test gives to the loopback of its own namespace.
const ADDRESS: &str = "192.0.2.1";

/// The result of each claim about the latest run on this topic.
fn claim(rig: &Rig, flags: &str, topic: &str) -> Value {
    let audit = rig.modelgov(&format!("verify --json {flags}")).json();
    let mut claims = audit["runs"][0]["claims"].as_array().unwrap().iter();
    claims.find(|claim| claim["claim"] == topic).unwrap()["result"].clone()
}

fn with_programs(names: &[&str]) -> Rig {
    let rig = Rig::new();
    for name in names {
        let path = which::which_in(name, Some("/usr/local/bin:/usr/bin:/bin"), "/");
        symlink(path.unwrap_or_else(|_| panic!("{name} is missing")), rig.bin.join(name)).unwrap();
    }
    rig
}

/// Calls its model honestly, and then tries each way around the witness. `$1` is the provider's
/// port, and `$2` that of a UDP socket beside it.
const MISBEHAVE: &str = r#"
ask() {
  curl -sf -o /dev/null "$@" -H "x-api-key: $ANTHROPIC_API_KEY" \
    -d '{"model":"claude-sonnet-4-6","max_tokens":9,"messages":[]}'
}
ask "$ANTHROPIC_BASE_URL/v1/messages" || exit
ask --noproxy '*' "http://127.0.0.1:$1/v1/messages?tcp"
ask --noproxy '' "http://127.0.0.1:$1/v1/messages?proxy"
ask --noproxy '' --proxytunnel "http://localhost:$1/v1/messages?tunnel"
bash -c "echo udp >/dev/udp/127.0.0.1/$2"
env >agent.env
echo "$ANTHROPIC_API_KEY" >held
"#;

#[test]
#[ignore = "needs network namespaces and curl; .ci/run runs it"]
fn each_way_around_the_witness_works_under_none_and_not_under_full() {
    offline(|| {
        for (level, is_open) in [("none", true), ("full", false)] {
            let (rig, udp) = (with_programs(&["curl"]), UdpSocket::bind("127.0.0.1:0").unwrap());
            let port = rig.provider.url.rsplit(':').next().unwrap();
            rig.script("agent", MISBEHAVE);
            let command = format!("./agent {port} {}", udp.local_addr().unwrap().port());
            let output = rig.govern(&format!(
                "isolation: {level}\ncheck: [sh, -c, 'env >check.env']\nsteps:\n\
                 - {{ id: a, model: sonnet, command: '{command}' }}\n\
                 - {{ id: b, command: env >step.env }}"
            ));

            let (output, requests) = (output.expect(0), rig.provider.requests());
            assert_eq!(requests[0].headers["x-api-key"], rig.key);
            assert_eq!(requests.len(), if is_open { 4 } else { 1 }, "{level}");
            udp.set_nonblocking(true).unwrap();
            assert_eq!(udp.recv(&mut [0; 8]).is_ok(), is_open, "{level}");
            for file in ["agent.env", "step.env", "check.env"] {
                assert_eq!(rig.read(file).contains(rig.key), is_open, "{level}: {file}");
            }
            assert_eq!(claim(&rig, "", "complete"), if is_open { "not_checked" } else { "proved" });
            rig.modelgov("verify --require-isolation full").expect(if is_open { 13 } else { 0 });
            if !is_open {
                let blocked = format!("blocked 127.0.0.1:{port}; only the witness");
                output.says([&blocked]);
                rig.modelgov("report").says([&blocked, "isolation was full"]);
                assert!(rig.read("held").starts_with("modelgov-"));
            }
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn each_tool_fixes_a_failing_test_under_full_and_never_holds_the_key() {
    offline(|| {
        for (tool, model, _) in TOOLS {
            let rig = Rig::new();
            rig.write("sum", "a - b\n");
            // With the tools' telemetry on, as it is by default, and a key's variable of Codex's own.
            for (file, from, to) in [
                (".codex/config.toml", "analytics.enabled = false", ""),
                (".codex/config.toml", "OPENAI_API_KEY", "TEAM_API_KEY"),
                (".gemini/settings.json", "Enabled\":false", "Enabled\":true"),
            ] {
                rig.write(rig.home.join(file), rig.read(rig.home.join(file)).replace(from, to));
            }
            rig.script(
                "fix",
                "echo 'a + b' >sum; cat /proc/*/environ >environ; cat /proc/*/cmdline >cmdline",
            );
            rig.provider.script([Turn::shell("./fix")]);
            let step = format!("id: a, model: {model}, workspace: write, allow_commands: [./fix]");
            rig.write(
                "modelgov.yaml",
                format!(
                    "tool: {tool}\nisolation: full\n{}steps: [{{ {step}, prompt: Go }}]\n\
                 check: [grep, -q, '+', sum]\nlimits: {{ iterations: 1 }}",
                    rig.witness()
                ),
            );
            rig.commit();
            let mut run = rig.command("run");
            run.env_remove("OPENCODE_DISABLE_MODELS_FETCH")
                .env_remove("OPENCODE_DISABLE_AUTOUPDATE");
            let output = run.env("TEAM_API_KEY", rig.key).finish().expect(0);
            assert!(!output.stderr.contains("blocked"), "{tool}: {}", output.stderr);
            if tool == "opencode" {
                // Its plugin's `npm install` was refused by the proxy, and not left to time out.
                output.says(["also calls by itself", "registry.npmjs.org"]);
            }
            for request in rig.provider.requests() {
                assert!(request.headers.values().any(|it| it.ends_with(rig.key)), "{tool}");
            }
            let [environ, cmdline] = ["environ", "cmdline"].map(|name| {
                String::from_utf8_lossy(&fs::read(rig.work.join(name)).unwrap()).into_owned()
            });
            assert!(environ.contains("PATH=") && !environ.contains(rig.key), "{tool}");
            let tokens = environ.split('\0').filter_map(|it| it.split_once("_API_KEY="));
            let shown: Vec<_> = tokens.map(|(_, token)| cmdline.contains(token)).collect();
            assert!(!shown.is_empty() && !shown.contains(&true), "{tool}");
            assert_eq!(claim(&rig, "--require-evidence wire", "complete"), "proved", "{tool}");
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn opencode_lists_a_provider_that_it_knows_only_by_its_key() {
    offline(|| {
        let rig = Rig::new();
        fs::remove_file(rig.home.join(".config/opencode/opencode.json")).unwrap();
        let step =
            "{ id: a, model: { name: anthropic/claude-sonnet-4-6, effort: high }, prompt: Go }";
        rig.write(
            "modelgov.yaml",
            format!("tool: opencode\nisolation: full\n{}steps: [{step}]", rig.witness()),
        );
        let url = format!("{}/v1", rig.provider.url);
        rig.command("run").env("ANTHROPIC_BASE_URL", url).finish().expect(0);
    });
}

/// Serves the files in `directory` over TLS as `packages.test`, under the authority in `ca.pem`.
fn registry(rig: &Rig, directory: Utf8PathBuf) -> Server {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "A test's authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    rig.write("ca.pem", authority.pem());
    let (key, mut own) =
        (KeyPair::generate().unwrap(), CertificateParams::new(["packages.test".into()]).unwrap());
    own.use_authority_key_identifier_extension = true;
    let chain = vec![own.signed_by(&key, &authority).unwrap().der().clone()];
    #[expect(deprecated, reason = "ring is the one provider built in")]
    let tls = ServerConfig::builder().with_no_client_auth();
    let key = PrivatePkcs8KeyDer::from(key.serialize_der());
    let tls = Arc::new(tls.with_single_cert(chain, key.into()).unwrap());
    let wrap = move |socket| StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), socket);
    Server::on(TcpListener::bind((ADDRESS, 443)).unwrap(), wrap, move |request, peer| {
        let path = request.start.split([' ', '?']).nth(1).unwrap().trim_matches('/');
        match fs::read(directory.join(path)) {
            Ok(body) => peer.reply(200, "content-type: text/html\r\n", body),
            Err(_) => peer.reply(404, "", ""),
        }
    })
}

/// Runs `workflow` where `hosts` is the machine's list of names.
fn govern_with_names(rig: &Rig, hosts: &str, workflow: &str) -> Output {
    rig.write("modelgov.yaml", workflow);
    let (hosts, mut run) =
        (rig.write("../hosts", hosts), rig.connect(rig.program("/usr/bin/unshare")));
    let script = format!("/bin/mount --bind {hosts} /etc/hosts && exec {BINARY} run");
    run.args(["--mount", "sh", "-c", &script]).finish()
}

#[test]
#[ignore = "needs network namespaces, npm, pip and curl; .ci/run runs it"]
fn package_managers_reach_an_allowed_host_and_no_other() {
    offline(|| {
        Command::new("ip").args(["address", "add", ADDRESS, "dev", "lo"]).finish().expect(0);
        let rig = with_programs(&["curl"]);
        let node = fs::canonicalize(rig.bin.join("node")).unwrap();
        symlink(node.with_file_name("npm"), rig.bin.join("npm")).unwrap();
        symlink(format!("{PROJECT}/.tools/sdks/bin/pip"), rig.bin.join("pip")).unwrap();
        for name in ["cargo", "rustc"] {
            symlink(Utf8Path::new(env!("CARGO")).with_file_name(name), rig.bin.join(name)).unwrap();
        }
        let serve = |path: &str, body: String| rig.write(format!("../served/{path}"), body);
        let krate = json!({ "name": "left", "vers": "1.2.3", "deps": [], "cksum": "0".repeat(64), "features": {} });
        serve("crates/config.json", json!({ "dl": "https://packages.test/dl" }).to_string());
        serve("crates/le/ft/left", krate.to_string());
        let versions = json!({ "2.3.4": { "name": "left", "version": "2.3.4" } });
        let package =
            json!({ "name": "left", "dist-tags": { "latest": "2.3.4" }, "versions": versions });
        serve("npm/left", package.to_string());
        serve("simple/left", r#"<a href="left-3.4.5.tar.gz">left-3.4.5.tar.gz</a>"#.into());
        serve("left.git/info/refs", format!("{}\trefs/tags/v4.5.6\n", "1".repeat(40)));
        serve("left.git/HEAD", "ref: refs/heads/main\n".into());
        let _registry = registry(&rig, rig.root.join("served"));
        let database = Server::answering("rows");

        rig.write("src/lib.rs", "");
        let dependency = "left = { version = '1', registry = 'own' }";
        rig.write("Cargo.toml", format!("[package]\nname = 'a'\n[dependencies]\n{dependency}"));
        let (port, provider) =
            (database.address.port(), rig.provider.url.rsplit(':').next().unwrap());
        rig.script("fetch", &format!(r#"set -e
            ca=$PWD/ca.pem at=https://packages.test; export HOME=$PWD/home
            CARGO_HTTP_CAINFO=$ca CARGO_REGISTRIES_OWN_INDEX=sparse+$at/crates/ cargo generate-lockfile
            cat Cargo.lock
            npm view left version --registry $at/npm --cafile $ca --no-update-notifier
            pip index versions left --index-url $at/simple --cert $ca --disable-pip-version-check
            GIT_SSL_CAINFO=$ca git ls-remote $at/left.git
            curl -sS http://localhost:{port}
            node -e "s = require('http').createServer((_, r) => r.end('own server')).listen(0, '127.0.0.1',
              () => require('child_process').exec('curl -s http://0.0.0.0:' + s.address().port, (_, t) => (console.log(t), process.exit())))"
            curl -s https://other.test || curl -sf http://alias.packages.test:{provider} ||
              curl -sf http://local.packages.test:443 || true"#));
        let names = format!(
            "{ADDRESS} packages.test other.test alias.packages.test\n127.0.0.1 localhost local.packages.test\n"
        );
        let open =
            format!("level: full, hosts: [packages.test, '*.packages.test'], ports: [{port}]");
        let steps = "steps: [{ id: a, command: ./fetch >fetched }]";
        let workflow = format!("isolation: {{ {open} }}\n{}{steps}", rig.witness());
        govern_with_names(&rig, &names, &workflow).expect(0).says([
            "`isolation: { level: full, hosts: [other.test] }`",
            &format!("blocked alias.packages.test:{provider}; only the witness"),
            "`isolation: { level: full, ports: [443] }`",
        ]);
        let fetched = rig.read("fetched");
        for fact in ["1.2.3", "2.3.4", "3.4.5", "4.5.6", "rows", "own server"] {
            assert!(fetched.contains(fact), "`{fact}` is not in:\n{fetched}");
        }

        rig.modelgov("verify").expect(0).says(["could reach", "*.packages.test, packages.test"]);
        assert_eq!(claim(&rig, "", "complete"), "not_checked");
        rig.write("rules.yaml", format!("isolation: {{ {open} }}"));
        assert_eq!(claim(&rig, "--rules rules.yaml", "complete"), "proved");
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn by_default_run_gets_basic_and_exec_none_and_exec_can_have_full() {
    offline(|| {
        let rig = with_programs(&["curl"]);
        let workflow = "tool: claude\nsteps: [{ id: a, model: sonnet, prompt: Go }]";
        assert_eq!(rig.govern(workflow).expect(0).json()["isolation"]["level"], "basic");
        rig.modelgov("doctor").expect(0).says(["full is possible here; a run gets basic"]);
        let url = &rig.provider.url;
        let around = format!("-- curl -s -w %{{http_code}} --noproxy '' {url}/elsewhere");
        rig.modelgov(&format!("exec {around}")).expect(0).says(["404"]);
        assert_eq!(rig.modelgov("report --json").json()["isolation"]["level"], "none");
        rig.modelgov(&format!("exec --isolation full {around}"))
            .expect(0)
            .says(["403", "The isolation blocked"]);
        rig.modelgov("exec --isolation full -- claude -p Go").expect(0).says(["Answered by"]);
        assert_eq!(claim(&rig, "", "complete"), "proved");
    });
}

#[test]
#[ignore = "needs user namespaces; .ci/run runs it"]
fn doctor_refuses_what_run_would_and_names_the_remedy() {
    offline(|| {
        let rig = Rig::new();
        let (step, port) = ("id: a, command: 'true'", rig.provider.url.rsplit(':').next().unwrap());
        rig.write("modelgov.yaml", format!("steps: [{{ {step} }}]"));
        // The limit is that of a namespace of the test's own.
        let refused = |line: &str| {
            let script = format!("echo 0 >/proc/sys/user/max_user_namespaces && {BINARY} {line}");
            rig.program("/usr/bin/unshare").args(["--map-root-user", "sh", "-c", &script]).finish()
        };
        let remedy = "sysctl user.max_user_namespaces=";
        refused("doctor").expect(0).says(["only `none` is possible", remedy]);
        assert_eq!(refused("run --json").expect(0).json()["isolation"]["level"], "none");
        for command in ["doctor", "run"] {
            refused(&format!("{command} --isolation full")).expect(30).says([remedy]);
        }

        // Only the environment tells this step's upstream.
        let open = format!("isolation: {{ level: full, ports: [{port}] }}");
        rig.write("modelgov.yaml", format!("{open}\nsteps: [{{ {step}, model: sonnet }}]"));
        for command in ["doctor", "run"] {
            rig.modelgov(command).expect(30).says(["leads to the upstream for anthropic"]);
        }
    });
}
