//! A claim that is cut short is whole or absent, and leaves no lock behind.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::SeqCst},
    },
    thread,
    time::Instant,
};

use modelgov::allowance::{Allowance, Location};

use crate::{
    cluster::Cluster,
    command::{budget, with_policy},
    rules::{claim, policy},
};

#[test]
fn sigkill_at_any_moment_leaves_a_directory_whose_dollars_match_its_slots() {
    const KILLS: u32 = 60;
    let sandbox = with_policy(
        r#"{"schema_version":1,"scope":"s1","max_calls":99,"phase_limits":{"a":99},"max_usd":1}"#,
    );
    let reserve = |id| format!("reserve --phase a --usd 0.001 --call-id {id}");
    let started = Instant::now();
    budget(&sandbox, &reserve(KILLS)).expect(0);
    let lifetime = started.elapsed();

    let used = || {
        let status = budget(&sandbox, "status --json").expect(0).json()["budget_scope"].take();
        let slots = status["used"].as_u64().unwrap();
        assert_eq!(status["microusd"]["used"], slots * 1000);
        slots
    };
    for id in 0..KILLS {
        let store = &sandbox.work;
        let line = format!("budget {} --store-dir '{store}' --policy policy.json", reserve(id));
        let mut victim = sandbox.command(&line).stdout(Stdio::null()).spawn().unwrap();
        thread::sleep(lifetime * id / KILLS);
        victim.kill().unwrap();
        victim.wait().unwrap();
        let landed = used() == u64::from(id) + 2;
        budget(&sandbox, &reserve(id)).expect(if landed { 18 } else { 0 });
    }
    assert_eq!(used(), u64::from(KILLS) + 1);
}

/// Relays to `server`. When `fuse` has counted down to 0, that message is delivered and its answer
/// is lost.
fn unreliable_relay(server: u16, fuse: Arc<AtomicI64>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let relay = move |client: TcpStream| -> io::Result<()> {
        let server = TcpStream::connect(("127.0.0.1", server))?;
        let (mut answers, mut to_client) = (server.try_clone()?, client.try_clone()?);
        thread::spawn(move || io::copy(&mut answers, &mut to_client));
        let mut message = [0; 1 << 16];
        while let Ok(length @ 1..) = (&client).read(&mut message) {
            if fuse.fetch_sub(1, SeqCst) == 0 {
                client.shutdown(Shutdown::Both)?;
            }
            (&server).write_all(&message[..length])?;
        }
        server.shutdown(Shutdown::Write)
    };
    thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(relay(client))));
    port
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
fn a_connection_lost_after_any_message_takes_one_slot_once() {
    let cluster = Cluster::start();
    let fuse = Arc::new(AtomicI64::new(-1));
    let port = unreliable_relay(cluster.port, fuse.clone());
    let url = cluster.url("sslmode=disable&connect_timeout=60");
    let url = url.replace(&format!("localhost:{}", cluster.port), &format!("127.0.0.1:{port}"));
    let claim = claim("", &["builder"], 400, 40);
    for message in 0.. {
        let policy = policy(&format!("s{message}"));
        let allowance = Allowance::open(&Location::Url(url.clone()), policy).unwrap();
        fuse.store(message, SeqCst);
        // A verbatim id is the hard case: its own lost commit must not look like a second use.
        allowance.reserve(&claim.calls[0], claim.worst_case).unwrap();
        let was_cut = fuse.swap(-1, SeqCst) < 0;
        let status = allowance.status().unwrap();
        assert_eq!((status.used, status.microusd.unwrap().used), (1, 400), "message {message}");
        if !was_cut {
            return assert!(message > 8, "the relay saw only {message} messages");
        }
    }
}
