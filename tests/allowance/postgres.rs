//! Reaching PostgreSQL: TLS, failures, and keeping the URL to ourselves.

use std::net::TcpListener;

use modelgov::allowance::{Allowance, Error, Location};

use crate::{
    cluster::{Cluster, PASSWORD, authority},
    rules::{claim, policy},
};

fn open(url: &str) -> Result<Allowance, Error> {
    Allowance::open(&Location::Url(url.into()), policy("s1"))
}

#[track_caller]
fn refused(url: &str, says: &str) {
    let error = open(url).err().expect("it is refused");
    let text = format!("{error} {error:?} {:?}", Location::Url(url.into()));
    assert!(text.contains(says) && !error.is_exhausted(), "{text}");
    for part in [PASSWORD, "keeper", "localhost", "127.0.0.1", "elsewhere"] {
        assert!(!text.contains(part), "{text}");
    }
}

#[test]
fn a_server_that_never_answers_is_given_up_on() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    refused(&format!("postgresql://keeper:{PASSWORD}@{address}/d?connect_timeout=1"), "in time");
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
fn a_store_that_refuses_or_goes_away_stops_the_spend() {
    let cluster = Cluster::start();
    let url = cluster.url("connect_timeout=3");
    refused(&url.replace(PASSWORD, "elsewhere"), "refused the login");
    refused(&url.replace("/postgres?", "/elsewhere?"), "database does not exist");
    refused(&cluster.url("sslmode=require"), "does not support TLS");

    let allowance = open(&url).unwrap();
    allowance.claim(&claim("1", &["builder"], 1, 1)).unwrap();
    cluster.control("stop");
    assert!(matches!(allowance.claim(&claim("2", &["builder"], 1, 1)), Err(Error::Unreachable(_))));
    cluster.control("start");
    assert_eq!(allowance.claim(&claim("2", &["builder"], 1, 1)).unwrap().used, 2);
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
fn each_sslmode_checks_what_it_promises() {
    let cluster = Cluster::start_with_tls(false);
    let (ours, other) = (cluster.path("ca.pem"), cluster.write("other.pem", authority().pem()));
    let named = |mode: &str, root: &str| cluster.url(&format!("sslmode={mode}&sslrootcert={root}"));
    let misnamed = |mode| named(mode, &ours).replace("localhost", "127.0.0.1");

    let allowance = open(&(named("verify-full", &ours) + "&channel_binding=require")).unwrap();
    allowance.claim(&claim("1", &["builder"], 1, 1)).unwrap();
    for url in [cluster.url(""), cluster.url("sslmode=require"), misnamed("verify-ca")] {
        assert_eq!(open(&url).unwrap().status().unwrap().used, 1);
    }
    refused(&misnamed("verify-full"), "not for the URL's host");
    for mode in ["require", "verify-ca", "verify-full"] {
        refused(&named(mode, &other), "no trusted authority");
    }
    refused(&cluster.url("sslmode=verify-full"), "no trusted authority");
    refused(&cluster.url("sslmode=disable"), "refused the login");
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
fn a_client_certificate_logs_in() {
    let cluster = Cluster::start_with_tls(true);
    refused(&cluster.url("sslmode=require"), "refused the login");
    let (certificate, key) = (cluster.path("client.pem"), cluster.path("client.key"));
    let allowance = open(&cluster.url(&format!("sslcert={certificate}&sslkey={key}"))).unwrap();
    assert_eq!(allowance.claim(&claim("1", &["builder"], 1, 1)).unwrap().used, 1);
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
fn once_the_tables_exist_a_user_need_not_create_or_delete() {
    let cluster = Cluster::start();
    cluster.execute(&format!(
        "REVOKE CREATE ON SCHEMA public FROM PUBLIC; CREATE ROLE job LOGIN PASSWORD '{PASSWORD}'"
    ));
    let job = cluster.url("").replace("keeper", "job");
    refused(&job, "may not");
    open(&cluster.url("")).unwrap();
    cluster.execute("GRANT SELECT, INSERT, UPDATE ON ALL TABLES IN SCHEMA public TO job");
    let allowance = open(&job).unwrap();
    allowance.claim(&claim("1", &["builder"], 1, 1)).unwrap();
    assert_eq!(allowance.status().unwrap().used, 1);

    cluster.execute("DELETE FROM modelgov_calls");
    assert!(matches!(allowance.status(), Err(Error::Damaged { .. })));
}
