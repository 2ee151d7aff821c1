//! A machine's files as one text, since git keeps no `.git` directory, mode or time of its own.
//!
//! Each line is a file, oldest first. The signing key in an image was made for it, and signs nothing
//! else.

use std::{
    fs::{self, File},
    os::unix::fs::{PermissionsExt, symlink},
    time::{Duration, SystemTime},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use camino::Utf8Path;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Entry {
    path: String,
    mode: u32,
    content: Content,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Content {
    Directory,
    Link(String),
    Text(String),
    Base64(String),
}

/// Everything under `root` but its programs.
pub fn pack(root: &Utf8Path) -> String {
    let walk = walkdir::WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter();
    let mut files: Vec<_> = walk.map(Result::unwrap).filter(|it| it.file_name() != "bin").collect();
    files.sort_by_key(|file| file.metadata().unwrap().modified().unwrap());
    let line = |file: walkdir::DirEntry| {
        let path = Utf8Path::from_path(file.path()).unwrap();
        let content = if file.path_is_symlink() {
            Content::Link(path.read_link_utf8().unwrap().into())
        } else if path.is_dir() {
            Content::Directory
        } else {
            let encode = |_| Content::Base64(STANDARD.encode(fs::read(path).unwrap()));
            fs::read_to_string(path).map_or_else(encode, Content::Text)
        };
        let mode = path.symlink_metadata().unwrap().permissions().mode() & 0o777;
        let entry = Entry { path: path.strip_prefix(root).unwrap().to_string(), mode, content };
        serde_json::to_string(&entry).unwrap() + "\n"
    };
    files.into_iter().map(line).collect()
}

pub fn unpack(image: &str, root: &Utf8Path) {
    let began = SystemTime::now() - Duration::from_secs(86_400);
    for (age, line) in (0..).zip(image.lines()) {
        let Entry { path, mode, content } = serde_json::from_str(line).unwrap();
        let path = root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match content {
            Content::Link(target) => {
                symlink(target, path).unwrap();
                continue;
            }
            Content::Directory => fs::create_dir_all(&path).unwrap(),
            Content::Text(text) => fs::write(&path, text).unwrap(),
            Content::Base64(text) => fs::write(&path, STANDARD.decode(text).unwrap()).unwrap(),
        }
        File::open(&path).unwrap().set_modified(began + Duration::from_secs(age)).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
    }
}
