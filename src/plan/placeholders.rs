//! `{ROLE.model}` and its kin in a task's command. A placeholder is a whole argument or nothing.

use super::SelectedRole;
use crate::workflow::{Diagnostic, Place, Reader, excerpt, file::Task};

const FIELDS: [&str; 4] = ["model", "reasoning", "provider", "version"];
const MOST_ARGUMENTS: usize = 256;
const LONGEST_ARGUMENT: usize = 8192;

/// The role and the field that `argument` names, if it has the form of a placeholder.
fn parse(argument: &str) -> Option<(&str, &str)> {
    let inside = argument.strip_prefix('{')?.strip_suffix('}')?;
    inside.split_once('.').filter(|_| !inside.contains(['{', '}']))
}

fn value<'a>(role: &'a SelectedRole, field: &str) -> Option<&'a str> {
    match field {
        "model" => Some(&role.model_id),
        "reasoning" => role.reasoning_effort.as_deref(),
        "provider" => Some(&role.provider),
        "version" => role.version.as_deref(),
        _ => None,
    }
}

/// The task's command, with each placeholder replaced by its value.
pub(super) fn expand(task: &Task, roles: &[SelectedRole]) -> Vec<String> {
    let replaced = |argument: &str| {
        let (name, field) = parse(argument)?;
        value(roles.iter().find(|role| role.role == name)?, field)
    };
    task.command
        .items()
        .map(|(argument, _)| replaced(argument).unwrap_or(argument).into())
        .collect()
}

/// Checks that the command hands each role's model and effort to the adapter.
pub(super) fn check(task: &Task, roles: &[SelectedRole], reader: &mut Reader) {
    let command = &task.command;
    if command.is_empty() {
        let remedy = "name the adapter, such as [./adapter, \"{ROLE.model}\"]";
        return reader
            .report(command.place.problem("an explicit task needs a command").remedy(remedy));
    }
    let Some(arguments) = command.get().map(|list| &list.0) else { return };
    if arguments.len() > MOST_ARGUMENTS {
        return reader.report(command.place.problem("has more than 256 arguments"));
    }
    let mut sound = true;
    for (at, argument) in arguments.iter().enumerate() {
        let checked =
            argument.text().map(|text| check_argument(text, at, &argument.place, task, roles));
        sound &= checked.and_then(|checked| reader.accept(checked)).is_some();
    }
    // A placeholder that is mistyped is reported once, and not also as missing.
    for role in roles.iter().filter(|_| sound) {
        for field in ["model", "reasoning"].into_iter().filter(|field| value(role, field).is_some())
        {
            if !command.items().any(|(argument, _)| parse(argument) == Some((&role.role, field))) {
                let name = &role.role;
                let unsent = format_args!("does not pass on the {field} of role `{name}`");
                let remedy = format_args!("add the argument \"{{{name}.{field}}}\"");
                reader.report(command.place.problem(unsent).remedy(remedy));
            }
        }
    }
}

fn check_argument(
    argument: &str,
    at: usize,
    place: &Place,
    task: &Task,
    roles: &[SelectedRole],
) -> Result<(), Diagnostic> {
    if !(1..=LONGEST_ARGUMENT).contains(&argument.len()) {
        return Err(place.problem("an argument has 1 to 8192 bytes"));
    }
    if !argument.contains(['{', '}']) {
        return Ok(());
    }
    let Some((name, field)) = parse(argument) else {
        let partial =
            format!("`{}` holds a brace and is not one whole placeholder", excerpt(argument));
        return Err(place.problem(partial).remedy("make {ROLE.model} an argument of its own"));
    };
    if at == 0 {
        return Err(place.problem("the program cannot be a placeholder"));
    }
    if task.roles.lacks(name) {
        let unknown = place.problem(format_args!("the task has no role `{}`", excerpt(name)));
        return Err(unknown.among(name, task.roles.names()));
    }
    if !FIELDS.contains(&field) {
        let unknown = place.problem(format_args!("a role has no field `{}`", excerpt(field)));
        return Err(unknown.among(field, FIELDS));
    }
    match roles.iter().find(|role| role.role == name) {
        Some(role) if value(role, field).is_none() => Err(place
            .problem(format_args!("profile `{}` sets no {field}", role.profile))
            .remedy("set it there, or remove this argument")),
        _ => Ok(()),
    }
}
