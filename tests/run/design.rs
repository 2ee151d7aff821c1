//! The source against the tables that describe it.

use std::fs;

use modelgov::model::{Cause, Reason, Tool};
use strum::VariantArray;

use crate::support::PROJECT;

fn read(path: &str) -> String {
    fs::read_to_string(format!("{PROJECT}/{path}")).unwrap()
}

#[test]
fn every_halt_is_explained() {
    let page = read("docs/halts.md");
    for reason in Reason::VARIANTS {
        assert!(page.contains(&format!("\n| {} | `{reason}` |", reason.exit_code())), "{reason}");
    }
    for cause in Cause::VARIANTS {
        assert!(page.contains(&format!("\n| `{cause}` |")), "{cause}");
    }
}

#[test]
fn each_module_imports_only_what_the_architecture_allows() {
    let page = read("docs/architecture.md");
    let table = page.split("## ").find(|section| section.starts_with("Modules")).unwrap();
    let rows: Vec<_> =
        table.lines().filter_map(|row| row.strip_prefix("| `")?.split_once('`')).collect();
    assert_eq!(rows.len(), read("src/lib.rs").matches("pub mod ").count());
    for (at, (module, row)) in rows.iter().enumerate() {
        let imports = row.rsplit('|').nth(1).unwrap();
        let source = source_of(module);
        for (other_at, (other, _)) in rows.iter().enumerate() {
            let listed = imports.contains(&format!("`{other}`")) || imports.contains("all of");
            let allowed = other_at == at || other_at < at && listed;
            assert!(allowed || !uses(&source, other), "`{module}` imports `{other}`");
        }
    }
}

#[test]
fn the_plan_and_the_command_line_know_no_tool_by_name() {
    for module in ["workflow", "plan", "cli"] {
        let source = source_of(module);
        for tool in Tool::VARIANTS {
            let variant = format!("Tool::{tool:?}");
            assert!(!source.contains(&variant), "`{module}` has {variant}; ask `vendors` instead");
        }
    }
}

fn source_of(module: &str) -> String {
    let directory = ignore::Walk::new(format!("{PROJECT}/src/{module}")).flatten();
    let paths = directory
        .map(ignore::DirEntry::into_path)
        .chain([format!("{PROJECT}/src/{module}.rs").into()]);
    let source: String = paths.filter_map(|path| fs::read_to_string(path).ok()).collect();
    assert!(!source.is_empty(), "{module} has no source");
    source
}

/// Whether `source` names the module after `crate::`, alone or in a group as rustfmt writes one.
fn uses(source: &str, module: &str) -> bool {
    source.split("crate::").skip(1).any(|path| {
        let Some(group) = path.strip_prefix('{') else { return starts_with_name(path, module) };
        let mut depth = 1;
        let nesting = group.char_indices().map(|(at, c)| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            (at, c, depth)
        });
        let commas = nesting
            .take_while(|&(.., depth)| depth > 0)
            .filter(|&(_, c, depth)| c == ',' && depth == 1);
        let mut items = commas.map(|(at, ..)| at + 1).chain([0]);
        items.any(|at| starts_with_name(group[at..].trim_start(), module))
    })
}

fn starts_with_name(text: &str, name: &str) -> bool {
    text.strip_prefix(name)
        .is_some_and(|rest| !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_'))
}

#[test]
fn an_import_is_found_alone_or_in_a_group() {
    assert!(
        uses("use crate::plan::Plan;", "plan") && uses("use crate::{a::{B, C},\n plan};", "plan")
    );
    assert!(!uses("use crate::{a::{b, plan}, planet};", "plan"));
}
