//! `modelgov key`, and where every command finds its keys.

use std::{io::ErrorKind, os::unix::ffi::OsStrExt};

use camino::{Utf8Path, Utf8PathBuf};
use modelgov::{
    receipt::{KeyError, PublicKey, SigningKey},
    runner::KEY_VARIABLE,
};
use serde_json::json;

use super::{Console, Failure, Outcome, places};

/// Make a signing key, or print its public half
#[derive(clap::Args)]
#[command(after_help = "Example:\n  modelgov key show > modelgov.pub.pem")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make an Ed25519 signing key and print its public half; never replaces a key
    #[command(after_help = "Example:\n  modelgov key new --key ~/ci-key.pem > ci.pub.pem")]
    New {
        /// Where to save it [default: $XDG_CONFIG_HOME/modelgov/key.pem]
        #[arg(long, value_name = "FILE")]
        key: Option<Utf8PathBuf>,
    },
    /// Print the public key that verifies this machine's receipts
    #[command(after_help = "Example:\n  modelgov key show > modelgov.pub.pem")]
    Show {
        #[command(flatten)]
        key: Key,
        /// Print it as an OpenSSH line instead of PEM
        #[arg(long)]
        ssh: bool,
    },
}

/// The `--key` flag, and the places that are tried without it.
#[derive(Default, clap::Args)]
pub struct Key {
    /// The signing key [default: the PEM in $MODELGOV_SIGNING_KEY, else
    /// $XDG_CONFIG_HOME/modelgov/key.pem]
    // Hyphens are let through so that clap does not quote a PEM that was given in place of a path.
    #[arg(long, value_name = "FILE", allow_hyphen_values = true)]
    key: Option<Utf8PathBuf>,
}

impl Key {
    /// The key, or `None` if none is named and the default file is not there. Makes nothing.
    pub fn find(&self) -> Result<Option<SigningKey>, Failure> {
        if let Some(path) = &self.key {
            let read = SigningKey::read(path);
            return read.map(Some).map_err(|error| unusable(&given("--key", path), &error));
        }
        if let Some(pem) = std::env::var_os(KEY_VARIABLE) {
            return SigningKey::parse(pem.as_bytes()).map(Some).map_err(|error| {
                unusable(KEY_VARIABLE, &error).hint(format!(
                    "set {KEY_VARIABLE} to the whole text of a key from `modelgov key new`, or unset it"
                ))
            });
        }
        let Ok(path) = default_path() else { return Ok(None) };
        match SigningKey::read(&path) {
            Ok(key) => Ok(Some(key)),
            Err(KeyError::Io(error))
                if error.kind() == ErrorKind::NotFound && !path.is_symlink() =>
            {
                Ok(None)
            }
            Err(error) => Err(unusable(path.as_str(), &error)),
        }
    }

    /// Each file that may hold a key: the one that is named, and this machine's own.
    pub fn files(&self) -> Vec<Utf8PathBuf> {
        self.key.iter().cloned().chain(default_path()).collect()
    }

    /// The key, which must exist.
    pub fn load(&self) -> Result<SigningKey, Failure> {
        self.find()?.ok_or_else(|| {
            Failure::invalid("there is no signing key on this machine")
                .hint(format!("give --key FILE, set {KEY_VARIABLE}, or run `modelgov key new`"))
        })
    }

    /// The key, made and announced if there is none. Of two that make it at once, both get the same.
    pub fn load_or_create(&self, console: &Console) -> Result<SigningKey, Failure> {
        if let Some(key) = self.find()? {
            return Ok(key);
        }
        create(&default_path()?, console)?.map_or_else(|| self.load(), Ok)
    }
}

/// The `--trust` flag.
#[derive(clap::Args)]
pub struct Trust {
    /// A file of public keys, PEM or OpenSSH, whose receipts to accept; repeatable [default: this
    /// machine's own key]
    #[arg(long, value_name = "FILE", allow_hyphen_values = true)]
    trust: Vec<Utf8PathBuf>,
}

impl Trust {
    /// Whether the flag was left out, so that only this machine's key is trusted.
    pub fn is_local(&self) -> bool {
        self.trust.is_empty()
    }

    /// The trusted keys: none if the flag was left out and this machine has no key.
    pub fn keys(&self) -> Result<Vec<PublicKey>, Failure> {
        if self.is_local() {
            return Ok(Key::default().find()?.iter().map(SigningKey::public).collect());
        }
        let read = |path: &Utf8PathBuf| {
            PublicKey::read_all(path).map_err(|error| {
                Failure::invalid(format!("cannot use {}: {error}", given("--trust", path))).hint(
                    "give --trust a file that holds what `modelgov key show` prints for the signer",
                )
            })
        };
        Ok(self.trust.iter().map(read).collect::<Result<Vec<_>, _>>()?.concat())
    }
}

pub fn run(args: Args, console: &Console) -> Outcome {
    let (key, ssh) = match args.action {
        Action::Show { key, ssh } => (key.load()?, ssh),
        Action::New { key } => {
            let path = key.map_or_else(default_path, Ok)?;
            let key = create(&path, console)?.ok_or_else(|| {
                Failure::invalid(format!("{path} already exists, and a key is never replaced"))
                    .hint("move it away first, or give --key another path")
            })?;
            (key, false)
        }
    };
    let public = key.public();
    if console.json {
        let (pem, line) = (public.to_pem(), public.to_openssh());
        let body = json!({"keyid": public.id(), "public_key": pem, "openssh": line.trim_end()});
        console.emit("ok", body, &[]);
    } else {
        console.document(if ssh { public.to_openssh() } else { public.to_pem() }.as_bytes());
    }
    Ok(0)
}

pub fn default_path() -> Result<Utf8PathBuf, Failure> {
    places::config_home().map(|home| home.join("modelgov/key.pem")).ok_or_else(|| {
        Failure::invalid("there is no place for a signing key")
            .hint(format!("set HOME or XDG_CONFIG_HOME, give --key FILE, or set {KEY_VARIABLE}"))
    })
}

/// A new key saved at `path`, or `None` if something is already there.
fn create(path: &Utf8Path, console: &Console) -> Result<Option<SigningKey>, Failure> {
    match SigningKey::generate().and_then(|key| key.save_new(path).map(|()| key)) {
        Ok(key) => {
            console.note(format!("Made the signing key {path} ({}).", key.public().id()));
            Ok(Some(key))
        }
        Err(error)
            if error.kind() == ErrorKind::AlreadyExists && path.symlink_metadata().is_ok() =>
        {
            Ok(None)
        }
        Err(error) => {
            Err(Failure::invalid(format!("cannot save a signing key as {path}: {error}"))
                .hint("make that directory writable, or give --key a file elsewhere"))
        }
    }
}

fn unusable(source: &str, error: &KeyError) -> Failure {
    Failure::invalid(format!("cannot use {source} as the signing key: {error}")).hint(
        "a signing key is a file with an unencrypted Ed25519 key, as `modelgov key new` makes",
    )
}

/// Names a flag's file, unless the value could be a secret that was typed in place of a path.
fn given(flag: &str, path: &Utf8Path) -> String {
    let named_like_a_key = matches!(path.extension(), Some("pem" | "key" | "pub" | "keys"));
    if named_like_a_key || path.symlink_metadata().is_ok() {
        format!("{flag} {path}")
    } else {
        format!("the value of {flag} (not shown, in case it is a secret)")
    }
}
