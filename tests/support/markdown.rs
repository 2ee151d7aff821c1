//! As much of Markdown as the docs use: fenced blocks, inline links and headings.

use std::fs;

use camino::{Utf8Path, Utf8PathBuf};

use super::PROJECT;

pub struct Page {
    pub path: Utf8PathBuf,
    pub blocks: Vec<Block>,
    /// The lines outside those blocks.
    prose: Vec<String>,
}

pub struct Block {
    /// Where it opens, as `docs/workflow.md:7`.
    pub place: String,
    /// What follows the opening fence.
    pub info: String,
    pub text: String,
}

/// The files in `directory` of the project, sorted.
pub fn listed(directory: impl AsRef<Utf8Path>) -> Vec<Utf8PathBuf> {
    let entries = Utf8Path::new(PROJECT).join(directory).read_dir_utf8().unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().into_path()).collect();
    paths.sort();
    paths
}

pub fn example_files() -> Vec<Utf8PathBuf> {
    listed("examples").into_iter().filter(|path| path.is_dir()).flat_map(listed).collect()
}

/// Every page at the top, in docs/ and in an example.
pub fn pages() -> Vec<Page> {
    let files = [listed(""), listed("docs"), example_files()].concat();
    files
        .iter()
        .filter(|path| path.extension() == Some("md"))
        .map(|path| Page::read(path))
        .collect()
}

/// The text of each block of the project's `page` that opens with `info`.
pub fn blocks(page: &str, info: &str) -> Vec<String> {
    let blocks = Page::read(&Utf8Path::new(PROJECT).join(page)).blocks.into_iter();
    blocks.filter(|block| block.info == info).map(|block| block.text).collect()
}

impl Page {
    pub fn read(path: &Utf8Path) -> Self {
        let mut page = Self { path: path.into(), blocks: Vec::new(), prose: Vec::new() };
        let text = fs::read_to_string(path).unwrap();
        let mut lines = text.lines().zip(1..);
        while let Some((line, number)) = lines.next() {
            let Some((indent, info)) = line.split_once("```").filter(|it| it.0.trim().is_empty())
            else {
                page.prose.push(line.into());
                continue;
            };
            let inside =
                lines.by_ref().map(|(line, _)| line).take_while(|line| line.trim() != "```");
            let text =
                inside.map(|line| format!("{}\n", line.strip_prefix(indent).unwrap_or(line)));
            let place = format!("{}:{number}", path.strip_prefix(PROJECT).unwrap_or(path));
            page.blocks.push(Block { place, info: info.into(), text: text.collect() });
        }
        page
    }

    /// The targets of its links, outside code.
    pub fn links(&self) -> Vec<&str> {
        let text = self.prose.iter().flat_map(|line| line.split('`').step_by(2));
        let after_labels = text.flat_map(|text| text.split("](").skip(1));
        after_labels.filter_map(|rest| Some(rest.split_once(')')?.0)).collect()
    }

    /// Whether GitHub gives one of its headings this anchor.
    pub fn has_anchor(&self, anchor: &str) -> bool {
        self.prose.iter().filter(|line| line.starts_with('#')).any(|heading| {
            let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            words.replace(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '_'), "") == anchor
        })
    }
}
