//! What sets apart a program's requests: it may have several models, and may not mark its side calls.

use std::collections::BTreeMap;

use super::{
    account::{Account, Holder},
    event::ProgramLaunch,
    identity::{self, Fit},
};
use crate::{
    gate::Intent,
    model::{Name, Thread},
    plan::{Role, RunPolicy},
    vendors,
};

/// A program that may ask for any model could otherwise open accounts without end.
const MOST_ACCOUNTS: usize = 64;

#[derive(Clone, Debug)]
pub(super) struct ProgramWork {
    /// Its index among the policy's roles.
    pub role: usize,
    pub launch: ProgramLaunch,
    /// Whether any request has reached the witness.
    pub asked: bool,
    /// Whether a helper was given a request that may have been the work itself.
    pub helper_led: bool,
}

impl ProgramWork {
    /// The thread that decides whether a helper may take a request.
    pub fn helper_thread(&self, marked: Thread) -> Thread {
        match marked {
            Thread::Main if !self.launch.marks_side_calls => Thread::Unattributed,
            thread => thread,
        }
    }
}

/// The account for `asked`, if `role` plans it but not as its first model. `fit` is how it stands
/// to that one.
pub(super) fn further_holder(
    policy: &RunPolicy,
    accounts: &BTreeMap<Holder, Account>,
    role: &Role,
    asked: &Name,
    fit: Fit,
) -> Option<Holder> {
    let covers = |planned| policy.declared(planned).covers(policy.declared(asked));
    let is_listed = fit != Fit::Planned && role.further_models.iter().any(covers);
    let holder =
        (role.takes_any_model() || is_listed).then(|| Holder::Further(asked.base().into()))?;
    let has_room = accounts.len() < MOST_ACCOUNTS || accounts.contains_key(&holder);
    Some(if has_room { holder } else { Holder::Further("(others)".into()) })
}

/// How a reply stands to the request for a further model, snapshot and all.
pub(super) fn answers<'a>(policy: &RunPolicy, asked: &'a Name, served: &Name) -> Fit<'a> {
    let (meant, served_model) = (policy.declared(asked), policy.declared(served));
    match identity::served_as_asked(policy, asked, served) {
        _ if meant.is_opaque() || vendors::leaves_choice_to_tool(asked) => Fit::Opaque,
        Fit::Helper(_) if !meant.covers(served_model) => Fit::Outside,
        fit => fit,
    }
}

/// Whether nobody has said which model the deployment in `intent` stands for, so that no reply to
/// it can be the wrong one, nor the right one.
pub(super) fn is_unexplained(policy: &RunPolicy, role: &Role, intent: &Intent) -> bool {
    intent.deployment && role.takes_any_model() && *policy.declared(&intent.model) == intent.model
}
