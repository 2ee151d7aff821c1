//! A throwaway PostgreSQL server on loopback.

use std::{
    fs,
    net::TcpListener,
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::PathBuf,
    process::{Command, Stdio},
    sync::atomic::{AtomicU32, Ordering},
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::support::Finish;

pub const PASSWORD: &str = "s3cret-word";
const NOBODY: u32 = 65534;

pub struct Cluster {
    directory: tempfile::TempDir,
    pub port: u16,
}

impl Cluster {
    /// Starts a server that does not offer TLS.
    pub fn start() -> Self {
        let cluster = Self::create();
        cluster.control("start");
        cluster
    }

    /// Starts a server for `localhost` that takes only TLS, and the user `keeper` by certificate
    /// when `by_certificate`. Its files `ca.pem`, `client.pem` and `client.key` are for clients.
    pub fn start_with_tls(by_certificate: bool) -> Self {
        let cluster = Self::create();
        let authority = authority();
        cluster.write("ca.pem", authority.pem());
        for (file, name) in [("server", "localhost"), ("client", "keeper")] {
            let key = KeyPair::generate().unwrap();
            let mut params = CertificateParams::new([name.to_owned()]).unwrap();
            params.distinguished_name.push(DnType::CommonName, name);
            cluster
                .write(&format!("{file}.pem"), params.signed_by(&key, &authority).unwrap().pem());
            cluster.write(&format!("{file}.key"), key.serialize_pem());
        }
        let method = if by_certificate { "cert" } else { "scram-sha-256" };
        cluster.write("data/pg_hba.conf", format!("hostssl all all 127.0.0.1/32 {method}\n"));
        cluster.write(
            "data/postgresql.auto.conf",
            "ssl=on\nssl_cert_file='../server.pem'\nssl_key_file='../server.key'\nssl_ca_file='../ca.pem'\n",
        );
        cluster.control("start");
        cluster
    }

    fn create() -> Self {
        let cluster = Self { directory: tempfile::tempdir().unwrap(), port: free_port() };
        cluster.write("password", PASSWORD);
        cluster.hand_over("");
        let options = "-D data -U keeper -A scram-sha-256 --pwfile password --no-sync --no-locale";
        cluster.program("initdb").args(options.split(' ')).finish().expect(0);
        let port = cluster.port;
        let settings =
            format!("port={port}\nlisten_addresses='127.0.0.1'\nunix_socket_directories=''\n");
        cluster.write("data/postgresql.conf", settings);
        cluster
    }

    pub fn url(&self, parameters: &str) -> String {
        format!("postgresql://keeper:{PASSWORD}@localhost:{}/postgres?{parameters}", self.port)
    }

    pub fn execute(&self, sql: &str) {
        self.program("psql").args([&self.url(""), "-c", sql]).finish().expect(0);
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.directory.path().display())
    }

    /// Gives a private file to the server's user, and says where it is.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::write(&path, contents).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        self.hand_over(name);
        path
    }

    /// `start`, `stop` or `restart`. Stopping is abrupt, so starting again replays the log.
    pub fn control(&self, action: &str) {
        let done = self.pg_ctl(action).status().unwrap().success();
        assert!(done, "pg_ctl {action}: {:?}", fs::read_to_string(self.path("log")));
    }

    fn pg_ctl(&self, action: &str) -> Command {
        let mut command = self.program("pg_ctl");
        command.args([action, "-D", "data", "-l", "log", "-m", "immediate"]).stdout(Stdio::null());
        command
    }

    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(find(name));
        command.current_dir(&self.directory).env_clear().env("LC_ALL", "C").stdin(Stdio::null());
        // PostgreSQL refuses to run as root.
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn hand_over(&self, name: &str) {
        if rustix::process::geteuid().is_root() {
            chown(self.path(name), Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.pg_ctl("stop").stderr(Stdio::null()).status();
    }
}

pub fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, format!("test authority {}", serial()));
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn find(name: &str) -> PathBuf {
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let debian = debian.map(|version| version.path().join("bin").join(name));
    let found = debian.filter(|path| path.exists()).max().or_else(|| which::which(name).ok());
    found.expect("PostgreSQL is installed: run .ci/install/postgresql.sh")
}

fn serial() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Below the ephemeral range, so that no client is given it while the server is down.
fn free_port() -> u16 {
    let ports = std::iter::repeat_with(|| 20_000 + (std::process::id() * 32 + serial()) % 10_000);
    ports
        .map(|port| port as u16)
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}
