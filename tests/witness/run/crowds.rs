//! More requests, and larger ones, than the run has room for at once.

use std::{
    sync::{Arc, Barrier},
    thread,
};

use modelgov::witness::Api;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::Project;
use crate::{
    http::{self, Message, Server},
    samples::{PLANNED, Sample},
};

/// Sends every request before it reads any reply, and closes no connection until the end.
fn all_are_served(limit: &str, clients: usize, at_once: usize) {
    let files = getrlimit(Resource::Nofile);
    let enough = files.current.max(Some(8192)).min(files.maximum.or(Some(u64::MAX)));
    setrlimit(Resource::Nofile, Rlimit { current: enough, ..files }).unwrap();

    let (sample, together) = (Sample::honest(), Arc::new(Barrier::new(at_once)));
    let events = sample.events.clone();
    let project = Project::before(&Server::start(move |_, peer| {
        together.wait();
        peer.stream("", &events)
    }));
    let adapter = project.start_after(limit);
    let url = adapter.url(&sample.route);
    let send = |_| http::send("POST", &url, "", sample.request.as_bytes()).unwrap();
    let mut sockets: Vec<_> = (0..clients).map(send).collect();
    for socket in &mut sockets {
        assert_eq!(Message::read(socket).text(), sample.reply());
    }
    adapter.finish().expect(0);
}

#[test]
fn seven_hundred_streams_run_at_once_under_a_soft_limit_of_1024_files() {
    all_are_served("ulimit -S -n 1024", 700, 700);
}

#[test]
fn under_a_hard_limit_on_files_streams_wait_their_turn() {
    all_are_served("ulimit -n 256", 300, 1);
}

#[test]
#[cfg(target_os = "linux")]
fn large_requests_and_replies_wait_their_turn_for_memory() {
    const SIZE: usize = 40_000_000;
    let sample = Sample::new(Api::Chat, false, PLANNED, PLANNED);
    let [request, reply] =
        [&sample.request, &sample.reply()].map(|it| it.clone() + &" ".repeat(SIZE));
    let project = Project::before(&Server::answering(reply.clone()));
    let adapter = project.start();
    let url = adapter.url(&sample.route);
    thread::scope(|scope| {
        for _ in 0..7 {
            scope.spawn(|| {
                let mut socket = http::send("POST", &url, "", request.as_bytes()).unwrap();
                socket.get_ref().set_read_timeout(None).unwrap();
                assert!(Message::read(&mut socket).body.trim_ascii() == reply.trim().as_bytes());
            });
        }
    });
    let peak = peak_of(adapter.run.id());
    assert!((SIZE..200_000_000).contains(&peak), "{peak} bytes");
    adapter.finish().expect(0);
}

/// The most resident memory, in bytes, that a process or any one of its descendants has had.
#[cfg(target_os = "linux")]
fn peak_of(process: u32) -> usize {
    let read =
        |file: &str| std::fs::read_to_string(format!("/proc/{process}/{file}")).unwrap_or_default();
    let (status, children) = (read("status"), read(&format!("task/{process}/children")));
    let own = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let own = own.map_or(0, |kilobytes| kilobytes.trim().parse::<usize>().unwrap() * 1024);
    children.split_whitespace().map(|child| peak_of(child.parse().unwrap())).fold(own, usize::max)
}
