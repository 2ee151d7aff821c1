//! A tool's variables and settings files, read to see what they would do to the plan.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fmt, fs, io,
};

use camino::{Utf8Path, Utf8PathBuf};
use serde_json::Value;

use crate::{
    fs::open_regular,
    model::text::{is_on, without_secrets},
    vendors::{Lookup, aws},
};

const ENVIRONMENT: &str = "the environment";

/// Where a tool would be started.
#[derive(Clone, Copy)]
pub(super) struct Surroundings<'a> {
    pub environment: &'a BTreeMap<OsString, OsString>,
    pub workdir: &'a Utf8Path,
    pub home: Option<&'a Utf8Path>,
}

impl<'a> Surroundings<'a> {
    /// The value of `name`, unless it is unset or blank.
    pub fn variable(&self, name: &str) -> Option<&'a str> {
        let value = self.environment.get(OsStr::new(name))?.to_str()?.trim();
        Some(value).filter(|value| !value.is_empty())
    }

    /// The value of `name` exactly as it is, even if that is blank.
    pub fn exact_variable(&self, name: &str) -> Option<String> {
        Some(self.environment.get(OsStr::new(name))?.to_string_lossy().into_owned())
    }

    /// The directory that `variable` names, else the one at `usual` in the home.
    pub fn directory(&self, variable: &str, usual: &str) -> Option<Utf8PathBuf> {
        let named = self.variable(variable).map(|path| self.workdir.join(path));
        named.or_else(|| Some(self.home?.join(usual)))
    }

    /// The value of `name` among a client's `variables`. For AWS's region and base URL, that is
    /// wherever AWS's SDKs would find one.
    pub fn for_clouds(&self, variables: Lookup, name: &str) -> Option<String> {
        let in_profile = |file| {
            let home = self.home.map(Utf8Path::as_std_path);
            let path = aws::path_of(file, variables, home, self.workdir.as_std_path())?;
            let text = open_regular(&path).and_then(io::read_to_string).ok()?;
            let chosen = variables(aws::PROFILE).unwrap_or("default".into());
            let sections = aws::Profile::all(&text);
            let profile = sections.iter().rfind(|it| it.name == chosen)?;
            let is_region = name == aws::REGION;
            let found =
                if is_region { profile.get("region") } else { profile.bedrock_url(&sections) };
            found.map(String::from)
        };
        let in_files =
            || [aws::CREDENTIALS_FILE, aws::CONFIG_FILE].into_iter().find_map(in_profile);
        variables(name).or_else(|| match name {
            aws::REGION => variables(aws::DEFAULT_REGION).or_else(in_files),
            aws::ENDPOINT_URL => in_files(),
            _ => None,
        })
    }

    /// The directories from the repository's root down to the workdir.
    pub fn project(&self) -> Vec<&'a Utf8Path> {
        let root = self.workdir.ancestors().position(|directory| directory.join(".git").exists());
        let mut directories: Vec<_> =
            self.workdir.ancestors().take(root.unwrap_or(0) + 1).collect();
        directories.reverse();
        directories
    }
}

/// A variable or a setting that chooses a model, an effort or a host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Override {
    /// The variable, or the setting's dotted path.
    pub name: String,
    /// Its value, which may be a URL with a key in it. `Display` leaves the key out.
    pub(super) value: String,
    /// `the environment`, or a file's path.
    pub origin: String,
}

impl Override {
    /// Its value, fit to show.
    pub fn shown(&self) -> String {
        without_secrets(&self.value)
    }

    pub(super) fn is_on(&self) -> bool {
        is_on(&self.value)
    }

    /// How to be rid of it.
    pub(super) fn remedy(&self) -> String {
        match &*self.origin {
            ENVIRONMENT => format!("list {} in `unset_env`", self.name),
            _ => "remove that setting".into(),
        }
    }
}

impl fmt::Display for Override {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is {} in {}", self.name, self.shown(), self.origin)
    }
}

/// One tool's settings, weakest first.
pub(super) struct Settings<'a> {
    pub place: Surroundings<'a>,
    layers: Vec<(String, Value)>,
}

impl<'a> Settings<'a> {
    /// A file that is missing or malformed adds nothing: the tool skips it or says so itself.
    pub fn read(place: Surroundings<'a>, files: impl IntoIterator<Item = Utf8PathBuf>) -> Self {
        let mut settings = Self { place, layers: Vec::new() };
        for file in files {
            if let Ok(text) = fs::read_to_string(&file) {
                settings.add(file.as_str(), &text);
            }
        }
        settings
    }

    /// Leaves out a file that the tool is told not to read.
    pub fn skip(&mut self, file: &Utf8Path) {
        self.layers.retain(|(origin, _)| origin != file.as_str());
    }

    /// Adds the strongest layer so far: TOML if `origin` is such a file, else JSON with comments.
    pub fn add(&mut self, origin: &str, text: &str) {
        let value = match Utf8Path::new(origin).extension() {
            Some("toml") => toml::from_str(text).ok(),
            _ => json5::from_str(text).ok(),
        };
        self.layers.extend(value.map(|value| (origin.into(), value)));
    }

    /// Each layer's value at `path`, with its origin, weakest first.
    pub fn all<'s>(&'s self, path: &[&str]) -> Vec<(&'s str, &'s Value)> {
        let at = |root: &'s Value| path.iter().try_fold(root, |value, key| value.get(key));
        self.layers.iter().filter_map(|(origin, root)| Some((&**origin, at(root)?))).collect()
    }

    /// The value at `path` that wins, unless it is blank.
    pub fn get(&self, path: &[&str]) -> Option<Override> {
        let (origin, value) = self.all(path).pop()?;
        let value = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into());
        let found = Override { name: path.join("."), value, origin: origin.into() };
        Some(found).filter(|found| !found.value.is_empty())
    }

    /// The keys of the tables at `path`, in every layer.
    pub fn keys(&self, path: &[&str]) -> std::collections::BTreeSet<String> {
        let tables = self.all(path).into_iter().filter_map(|(_, value)| value.as_object());
        tables.flat_map(|table| table.keys().cloned()).collect()
    }

    /// A variable of the environment.
    pub fn variable(&self, name: &str) -> Option<Override> {
        let value = self.place.variable(name)?.into();
        Some(Override { name: name.into(), value, origin: ENVIRONMENT.into() })
    }
}

/// Lays `over` on `base`, table by table.
pub(super) fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over.clone(),
    }
}
