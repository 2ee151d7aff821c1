//! Where AWS's SDKs keep a region and keys, and how those files are written.

/// The variables that hold keys, and those that choose a profile instead.
pub const KEY_VARIABLES: [&str; 3] = [KEY_ID, SECRET_KEY, SESSION_TOKEN];
pub const PROFILE_VARIABLES: [&str; 3] = [PROFILE, CONFIG_FILE.0, CREDENTIALS_FILE.0];
pub const KEY_ID: &str = "AWS_ACCESS_KEY_ID";
pub const SECRET_KEY: &str = "AWS_SECRET_ACCESS_KEY";
pub const SESSION_TOKEN: &str = "AWS_SESSION_TOKEN";
pub const BEARER_TOKEN: &str = "AWS_BEARER_TOKEN_BEDROCK";
pub const PROFILE: &str = "AWS_PROFILE";
pub const REGION: &str = "AWS_REGION";
pub const DEFAULT_REGION: &str = "AWS_DEFAULT_REGION";

/// The variable that names a file, and where in the home the file is without it.
pub const CONFIG_FILE: (&str, &str) = ("AWS_CONFIG_FILE", ".aws/config");
pub const CREDENTIALS_FILE: (&str, &str) = ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials");

/// Prints the credentials of a login, a role, a container or an instance, as JSON.
pub const EXPORT_COMMAND: [&str; 5] =
    ["aws", "configure", "export-credentials", "--format", "process"];

/// One section of either file.
pub struct Profile<'a> {
    pub name: &'a str,
    settings: Vec<(&'a str, &'a str)>,
}

impl<'a> Profile<'a> {
    /// Every section of `text`.
    pub fn all(text: &'a str) -> Vec<Self> {
        let mut profiles = Vec::<Self>::new();
        for line in text.lines().map(|line| line.trim_start_matches('\u{feff}').trim()) {
            if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                let name = name.trim().strip_prefix("profile ").unwrap_or(name).trim();
                profiles.push(Self { name, settings: Vec::new() });
            } else if let Some((profile, setting)) = profiles.last_mut().zip(line.split_once('=')) {
                profile.settings.push(setting);
            }
        }
        profiles
    }

    /// A setting that is one word, as regions and keys are. What follows that word is a comment.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        let found = self.settings.iter().rfind(|(own, _)| own.trim().eq_ignore_ascii_case(key));
        found?.1.split_whitespace().next()
    }
}
