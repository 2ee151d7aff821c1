//! Where AWS's SDKs keep a region and keys, and how those files are written.

use std::path::{Path, PathBuf};

/// The variables that hold keys, and those that choose a profile instead.
pub const KEY_VARIABLES: [&str; 3] = [KEY_ID, SECRET_KEY, SESSION_TOKEN];
pub const PROFILE_VARIABLES: [&str; 3] = [PROFILE, CONFIG_FILE.0, CREDENTIALS_FILE.0];
pub const KEY_ID: &str = "AWS_ACCESS_KEY_ID";
pub const SECRET_KEY: &str = "AWS_SECRET_ACCESS_KEY";
pub const SESSION_TOKEN: &str = "AWS_SESSION_TOKEN";
pub const BEARER_TOKEN: &str = "AWS_BEARER_TOKEN_BEDROCK";
pub const PROFILE: &str = "AWS_PROFILE";
pub const REGION: &str = "AWS_REGION";
pub const ENDPOINT_URL: &str = "AWS_ENDPOINT_URL";
pub const USE_FIPS: &str = "AWS_USE_FIPS_ENDPOINT";
pub const DEFAULT_REGION: &str = "AWS_DEFAULT_REGION";

/// The variable that names a file, and where in the home the file is without it.
pub const CONFIG_FILE: (&str, &str) = ("AWS_CONFIG_FILE", ".aws/config");
pub const CREDENTIALS_FILE: (&str, &str) = ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials");

/// Where one of those two files is, for a client that has these `variables` and runs in `workdir`.
pub fn path_of(
    (variable, usual): (&str, &str),
    variables: impl Fn(&str) -> Option<String>,
    home: Option<&Path>,
    workdir: &Path,
) -> Option<PathBuf> {
    let path = variables(variable).unwrap_or(format!("~/{usual}"));
    Some(match path.strip_prefix("~/") {
        Some(path) => home?.join(path),
        None => workdir.join(path),
    })
}

/// Prints the credentials of a login, a role, a container or an instance, as JSON.
pub const EXPORT_COMMAND: [&str; 5] =
    ["aws", "configure", "export-credentials", "--format", "process"];

/// The account that a temporary key belongs to, where its id tells. AWS does not document this: see
/// <https://awsteele.com/blog/2020/09/26/aws-access-key-format.html>.
pub fn account_of(key_id: &str) -> Option<u64> {
    const BASE32: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
    let mut digits = key_id.strip_prefix("ASIA").filter(|rest| rest.len() == 16)?.chars().take(9);
    let bits = digits.try_fold(0, |sum: u64, it| Some(sum << 5 | BASE32.find(it)? as u64))?;
    // One bit that older ids lack, the account's 40, and four more.
    (bits >> 4).checked_sub(1 << 40)
}

/// One section of either file.
pub struct Profile<'a> {
    pub name: &'a str,
    settings: Vec<(&'a str, &'a str)>,
}

impl<'a> Profile<'a> {
    /// Every section of `text`.
    pub fn all(text: &'a str) -> Vec<Self> {
        let mut profiles = Vec::<Self>::new();
        for line in text.lines().map(|line| line.trim_start_matches('\u{feff}')) {
            let heading = line.trim().strip_prefix('[');
            if let Some((name, _)) = heading.and_then(|rest| rest.split_once(']')) {
                let name = name.trim().strip_prefix("profile ").unwrap_or(name).trim();
                profiles.push(Self { name, settings: Vec::new() });
            } else if let Some((profile, setting)) = profiles.last_mut().zip(line.split_once('=')) {
                profile.settings.push(setting);
            }
        }
        profiles
    }

    /// The base URL that this profile gives Bedrock, among the `sections` of its file.
    pub fn bedrock_url(&self, sections: &[Self]) -> Option<&'a str> {
        let of_the_service = || {
            let name = format!("services {}", self.get("services")?);
            let settings = sections.iter().rfind(|it| it.name == name)?.settings.iter();
            // A service's settings follow its name, which has no value.
            let own = settings.skip_while(|(key, _)| key.trim() != "bedrock_runtime").skip(1);
            let own = own.take_while(|(_, value)| !value.trim().is_empty());
            Self { name: "", settings: own.copied().collect() }.get("endpoint_url")
        };
        // One that is indented belongs to a service, such as S3.
        let of_all = self.settings.iter().rfind(|(key, _)| key.trim_end() == "endpoint_url");
        of_the_service().or_else(|| of_all?.1.split_whitespace().next())
    }

    /// A setting that is one word, as regions and keys are. What follows that word is a comment.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        let found = self.settings.iter().rfind(|(own, _)| own.trim().eq_ignore_ascii_case(key));
        found?.1.split_whitespace().next()
    }
}
