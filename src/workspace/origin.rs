//! A name for a repository that its clones and worktrees share.

use std::io::{self, Read};

use camino::{Utf8Path, Utf8PathBuf};

use super::Repository;
use crate::fs::open_regular;

const LONGEST_FILE: u64 = 1 << 20;

/// What the repository around `workdir` is called: `HOST/PATH` of its `origin`, or else the path of
/// its main checkout. Outside git it is the workdir. This starts no git, since every run asks.
pub fn repository_name(workdir: &Utf8Path) -> String {
    let Some(prefix) = Repository::prefix_of(workdir) else { return workdir.to_string() };
    let root = workdir.ancestors().nth(prefix.components().count()).unwrap_or(workdir);
    let own = followed(root, ".git", "gitdir:").unwrap_or_else(|| root.join(".git"));
    let shared = followed(&own, "commondir", "").unwrap_or(own);
    let checkout = shared.parent().filter(|_| shared.ends_with(".git")).unwrap_or(root);
    let config = read(&shared.join("config")).unwrap_or_default();
    origin_in(&config).and_then(host_and_path).unwrap_or_else(|| checkout.to_string())
}

fn read(path: &Utf8Path) -> Option<String> {
    io::read_to_string(open_regular(path).ok()?.take(LONGEST_FILE)).ok()
}

/// The directory that the file `name` in `directory` points to.
fn followed(directory: &Utf8Path, name: &str, prefix: &str) -> Option<Utf8PathBuf> {
    let pointer = read(&directory.join(name))?;
    directory.join(pointer.strip_prefix(prefix)?.trim()).canonicalize_utf8().ok()
}

fn origin_in(config: &str) -> Option<&str> {
    let lines = config.lines().map(str::trim).skip_while(|line| *line != r#"[remote "origin"]"#);
    let mut settings = lines.skip(1).take_while(|line| !line.starts_with('['));
    let url = settings.find_map(|line| line.strip_prefix("url")?.trim_start().strip_prefix('='));
    Some(url?.trim().trim_matches('"'))
}

/// A remote's URL without its scheme, login, port or `.git`. `None` for a path.
fn host_and_path(url: &str) -> Option<String> {
    let (host, path) = match url.split_once("://") {
        // A password may hold a slash.
        Some((_, rest)) => rest.rsplit('@').next()?.split_once('/')?,
        None => url.rsplit('@').next()?.split_once(':').filter(|(host, _)| !host.contains('/'))?,
    };
    let host = host.split(':').next().filter(|host| !host.is_empty())?.to_lowercase();
    let path = path.split(['?', '#']).next()?.trim_matches('/');
    Some(format!("{host}/{}", path.strip_suffix(".git").unwrap_or(path)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_reach_a_remote_gives_one_name_and_no_login() {
        for url in [
            "git@example.com:team/app.git",
            "https://user:se/cret@Example.com/team/app/",
            "ssh://git@example.com:2222/team/app.git",
            "https://example.com/team/app.git?token=secret",
        ] {
            assert_eq!(host_and_path(url).as_deref(), Some("example.com/team/app"), "{url}");
        }
        assert_eq!(
            ["/srv/app.git", "../a:b", "file:///srv/app"].map(host_and_path),
            [None, None, None]
        );
    }
}
