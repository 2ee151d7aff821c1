//! Finds the file that a tool knows by an agent's name.

use camino::{Utf8Path, Utf8PathBuf};

use super::front_matter;
use crate::{model::Tool, workflow::text::read_text};

/// The most entries of one folder that are looked at.
const MOST_ENTRIES: usize = 10_000;

/// Where a tool keeps agents.
pub struct Folders<'a> {
    pub tool: Tool,
    pub workdir: &'a Utf8Path,
    pub home: Option<&'a Utf8Path>,
    pub config_home: Option<&'a Utf8Path>,
}

impl Folders<'_> {
    /// The files that would usually define `name`: the project's, the user's, and one for any tool.
    pub fn usual_paths(&self, name: &str) -> Vec<Utf8PathBuf> {
        let file = format!("agents/{name}.{}", self.tool.agent_files().extension);
        let roots = [self.project_root()].into_iter().chain(self.personal_root());
        roots.map(|root| root.join(&file)).chain([portable_path(name)]).collect()
    }

    /// The files that define `name` in the first folder that has any. More than one is a clash.
    pub(super) fn files_of(&self, name: &str) -> Vec<Utf8PathBuf> {
        let portable = portable_path(name);
        // A file that has the agent's name needs no search, and beats one that does not.
        let has_portable = self.workdir.join(&portable).symlink_metadata().is_ok();
        for root in self.roots() {
            let usual = root.join(format!("agents/{name}.{}", self.tool.agent_files().extension));
            let usual_here = self.workdir.join(&usual);
            if usual_here.symlink_metadata().is_ok()
                && declared_name(&usual_here, self.tool).is_none_or(|declared| declared == name)
            {
                return vec![usual];
            }
            if !has_portable {
                let agents = agents_under(&self.workdir.join(root), self.tool);
                let named = agents.filter(|(known, _)| known == name);
                let files: Vec<_> = named.map(|(_, path)| path).collect();
                if !files.is_empty() {
                    return files;
                }
            }
        }
        Vec::from_iter(has_portable.then_some(portable))
    }

    /// The name that is declared in a file called `stem`, which a user may have given in its place.
    pub fn name_in_usual_file(&self, stem: &str) -> Option<String> {
        let paths = self.usual_paths(stem);
        paths.iter().find_map(|path| declared_name(&self.workdir.join(path), self.tool))
    }

    /// The name of every agent in the tool's own folders.
    pub fn names(&self) -> Vec<String> {
        let agents = |root| agents_under(&self.workdir.join(root), self.tool);
        self.roots().flat_map(agents).map(|(name, _)| name).collect()
    }

    /// The workdir's folder, those above it in its repository, and the user's.
    fn roots(&self) -> impl Iterator<Item = Utf8PathBuf> {
        let top = self.workdir.ancestors().position(|it| it.join(".git").exists());
        let levels = top.filter(|_| self.tool.agent_files().searches_widely).unwrap_or(0);
        let above = self.workdir.ancestors().skip(1).take(levels);
        let above = above.map(|directory| directory.join(self.project_root()));
        [self.project_root()].into_iter().chain(above).chain(self.personal_root())
    }

    fn project_root(&self) -> Utf8PathBuf {
        format!(".{}", self.tool).into()
    }

    fn personal_root(&self) -> Option<Utf8PathBuf> {
        match self.tool.agent_files().uses_config_home {
            true => self.config_home.map(|home| home.join(self.tool.to_string())),
            false => self.home.map(|home| home.join(self.project_root())),
        }
    }
}

/// The name and the file of each agent that `tool` loads from its settings folder `root`.
pub(super) fn agents_under(
    root: &Utf8Path,
    tool: Tool,
) -> impl Iterator<Item = (String, Utf8PathBuf)> + use<> {
    let (root, rules) = (root.to_owned(), tool.agent_files());
    rules.folders.iter().flat_map(move |folder| {
        let folder = root.join(folder);
        let depth = if rules.searches_widely { usize::MAX } else { 1 };
        let walk = walkdir::WalkDir::new(&folder).follow_links(true).max_depth(depth);
        let entries = walk.sort_by_file_name().into_iter().take(MOST_ENTRIES).flatten();
        entries.filter_map(move |entry| {
            let path = Utf8PathBuf::try_from(entry.into_path()).ok()?;
            let file = path.file_name()?;
            let is_skipped = rules.skipped_prefix.is_some_and(|prefix| file.starts_with(prefix));
            if path.extension()? != rules.extension || is_skipped {
                return None;
            }
            let by_path =
                || Some(path.strip_prefix(&folder).ok()?.with_extension("").into_string());
            let by_path = by_path().filter(|_| rules.fields_optional);
            Some((declared_name(&path, tool).or(by_path)?, path))
        })
    })
}

fn declared_name(path: &Utf8Path, tool: Tool) -> Option<String> {
    let text = read_text(path).ok()?;
    match tool.agent_files().extension {
        "toml" => Some(text.parse::<toml::Table>().ok()?.get("name")?.as_str()?.trim().into()),
        _ => front_matter::name(front_matter::split(&text, tool)?.0),
    }
}

fn portable_path(name: &str) -> Utf8PathBuf {
    format!("agents/{name}.yaml").into()
}
