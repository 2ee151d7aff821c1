//! What the witness adds in time and memory, and one nginx worker in front of the same upstream.

use std::fs::File;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::Child;
use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::harness::{Bench, MEGABYTE, Row, peak, timed};
use crate::support::{Sandbox, wait_until};
use crate::traffic::{self, Client, MODEL};

const CONNECTIONS: usize = 64;

/// How many times each way is timed.
const ROUNDS: usize = 11;

pub fn nginx(bench: &Bench) {
    let path = std::env::var("PATH").unwrap_or_default() + ":/usr/sbin";
    let Ok(program) = which::which_in("nginx", Some(path), "/") else {
        return bench.skip("The witness beside nginx", "nginx");
    };
    let (sandbox, upstream) = (Sandbox::new(), traffic::upstream());
    let nginx = Nginx::start(&sandbox, program.to_str().unwrap(), &upstream);

    let peak = witnessed(&sandbox, &upstream, |witness| {
        let ways = [&format!("http://{upstream}"), &nginx.url, witness];
        latency(bench, &sandbox, ways.map(|url| Client::connect(url, 1)));
        throughput(bench, ways.map(|url| Client::connect(url, CONNECTIONS)));
    });
    bench.memory("The run that witnessed all of those requests", peak, Some(32 * MEGABYTE));
}

pub fn first_token(bench: &Bench) {
    let (sandbox, upstream) = (Sandbox::new(), traffic::upstream());
    witnessed(&sandbox, &upstream, |witness| {
        let mut ways = [&format!("http://{upstream}"), witness].map(|url| Client::connect(url, 1));
        let mut round = || {
            let pair = |_| <(_, _)>::from(ways.each_mut().map(Client::first_token));
            let (direct, witness) = (0..bench.size(200, 5)).map(pair).unzip();
            (median(witness).saturating_sub(median(direct)), Duration::from_millis(1))
        };
        bench.settle();
        let rounds: Vec<_> = (0..=bench.size(ROUNDS, 1)).map(|_| round()).collect();
        let row = Row {
            work: "Median time that the witness adds to a stream's first token",
            baseline: "a fixed allowance",
            at_most: Some(1.0),
        };
        bench.ratio(row, &rounds[1..]);
    });
}

pub fn large_requests(bench: &Bench) {
    let (sandbox, upstream) = (Sandbox::new(), traffic::upstream());
    let megabytes = bench.size(50, 1);
    let peak = witnessed(&sandbox, &upstream, |witness| {
        Client::connect(witness, 16).with_prompt_of(megabytes * MEGABYTE as usize).time(1);
    });
    let work = format!("16 requests of {megabytes} MB at once through the witness");
    bench.memory(&work, peak, Some(256 * MEGABYTE));
}

/// Gives `work` the URL of a run's witness, and returns that run's peak of memory.
fn witnessed(sandbox: &Sandbox, upstream: &str, work: impl FnOnce(&str)) -> u64 {
    write_workflow(sandbox, upstream);
    thread::scope(|scope| {
        let run =
            scope.spawn(|| peak(&sandbox.command("run --workflow workflow.json --run-id r"), 0));
        let adapter = Adapter(sandbox);
        wait_until("the adapter starts", || sandbox.exists("../url"));
        work(sandbox.read("../url").trim());
        drop(adapter);
        run.join().unwrap()
    })
}

fn latency(bench: &Bench, sandbox: &Sandbox, mut ways: [Client; 3]) {
    let mut log = File::create(sandbox.home.join("log")).unwrap();
    let mut round = || {
        let mut timings = [const { Vec::new() }; 4];
        for _ in 0..bench.size(300, 5) {
            let [direct, nginx, witness] = ways.each_mut().map(|client| client.time(1));
            let sync =
                timed(|| log.write_all(&[b'x'; 800]).and_then(|()| log.sync_data()).unwrap());
            timings
                .iter_mut()
                .zip([direct, nginx, witness, sync])
                .for_each(|(all, one)| all.push(one));
        }
        let [direct, nginx, witness, sync] = timings.map(median);
        (witness.saturating_sub(direct), 2 * nginx.saturating_sub(direct) + 2 * sync)
    };
    let rounds: Vec<_> = (0..=bench.size(ROUNDS, 1)).map(|_| round()).collect();
    let row = Row {
        work: "Median latency that the witness adds to a 52 KB request",
        baseline: "twice what nginx adds, plus two `fdatasync`s",
        at_most: Some(1.0),
    };
    bench.ratio(row, &rounds[1..]);
}

fn throughput(bench: &Bench, [mut direct, mut nginx, mut witness]: [Client; 3]) {
    let each = bench.size(100, 1);
    let per_request = |client: &mut Client| client.time(each) / (each * CONNECTIONS) as u32;
    let work = &format!("Time per request through the witness, at {CONNECTIONS} connections");
    // At least 0.4 times the throughput.
    let row = Row { work, baseline: "through one nginx worker", at_most: Some(2.5) };
    bench.compare(row, ROUNDS, || per_request(&mut witness), || per_request(&mut nginx));
    // Were this near 1, the load would be the limit, and the row above would say nothing.
    let row = Row { work: "The same through nginx", baseline: "with no proxy", at_most: None };
    bench.compare(row, ROUNDS, || per_request(&mut nginx), || per_request(&mut direct));
}

fn median(mut timings: Vec<Duration>) -> Duration {
    timings.sort_unstable();
    timings[timings.len() / 2]
}

/// A run that checks each request's model and effort, and holds it against a dollar cap.
fn write_workflow(sandbox: &Sandbox, upstream: &str) {
    let model = json!({ "provider": "anthropic", "model_id": MODEL, "reasoning_effort": "high" });
    let mut call = json!({ "id": "r/000001/exec/builder", "phase": "builder", "model": model });
    let hook = |name: &str, call| {
        let reply = json!({
            "schema_version": 1, "run_id": "r", "iteration": 1, "phase": "exec", "calls": [call],
        });
        json!(["sh", "-c", format!("cat {}", sandbox.write(name, reply.to_string()))])
    };
    let reserve = hook("reserve.json", call.clone());
    (call["status"], call["microusd"]) = ("actual".into(), 0.into());
    let work = "echo $ANTHROPIC_BASE_URL >../draft; mv ../draft ../url
        while [ -e ../url ]; do sleep 0.5; done";
    let task = json!({
        "roles": { "builder": { "profile": "p", "reason": "a benchmark" } },
        "command": ["sh", "-c", work, "{builder.model}", "{builder.reasoning}"],
    });
    let workflow = json!({
        "schema_version": 1,
        "model_policy":
            { "mode": "explicit", "task": "t", "profiles": { "p": model }, "tasks": { "t": task } },
        "check": ["true"],
        "metering": { "mode": "observed", "reserve": reserve, "usage": hook("usage.json", call) },
        "limits": { "usd": 1_000_000 },
        "prices": { MODEL: { "input": 3, "output": 15 } },
        "witness": { "anthropic": format!("http://{upstream}") },
        "require_evidence": "wire",
    });
    sandbox.write("workflow.json", workflow.to_string());
}

/// The run's adapter, which waits until this is dropped.
struct Adapter<'a>(&'a Sandbox);

impl Drop for Adapter<'_> {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(self.0.root.join("url"));
    }
}

struct Nginx {
    process: Child,
    url: String,
}

impl Nginx {
    /// At its fastest: no log, pooled connections, and a request's body kept in memory.
    fn start(sandbox: &Sandbox, program: &str, upstream: &str) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let folders = folders.map(|name| format!("{name}_temp_path {name};")).concat();
        let settings = format!(
            "daemon off; master_process off; pid pid; events {{}}
            http {{
                {folders} access_log off; client_body_buffer_size 128k; keepalive_requests 10000000;
                upstream provider {{ server {upstream}; keepalive 128; keepalive_requests 10000000; }}
                server {{
                    listen {address};
                    location / {{
                        proxy_pass http://provider;
                        proxy_http_version 1.1;
                        proxy_set_header Connection '';
                    }}
                }}
            }}"
        );
        let settings = sandbox.write("../nginx/nginx.conf", settings);
        let mut command = sandbox.program(program);
        command.args([
            "-e",
            "stderr",
            "-p",
            settings.parent().unwrap().as_str(),
            "-c",
            settings.as_str(),
        ]);
        let nginx = Self { process: command.spawn().unwrap(), url: format!("http://{address}") };
        wait_until("nginx listens", || TcpStream::connect(address).is_ok());
        nginx
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
