//! Finds the edits that lead from a file's old content to its new.

use std::collections::{HashMap, HashSet, VecDeque};

use crate::model::FileState;

/// One run's edit to the file in question.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hop<'a> {
    /// The run's place among those that were read.
    pub run: usize,
    pub before: &'a FileState,
    pub after: &'a FileState,
}

/// The edits that lead on to `new`, nearest first. The search goes no further back than `old`.
pub(super) fn leading_to<'a>(
    hops: impl IntoIterator<Item = Hop<'a>>,
    old: &FileState,
    new: &'a FileState,
) -> Vec<Hop<'a>> {
    let mut by_result = HashMap::<_, Vec<_>>::new();
    // What is unknown equals nothing, not even itself.
    for hop in hops.into_iter().filter(|hop| *hop.after != FileState::Unknown) {
        by_result.entry(hop.after).or_default().push(hop);
    }
    let (mut found, mut queue, mut seen) =
        (Vec::new(), VecDeque::from([new]), HashSet::from([new]));
    while let Some(state) = queue.pop_front() {
        for hop in by_result.remove(state).unwrap_or_default() {
            if hop.before != old && seen.insert(hop.before) {
                queue.push_back(hop.before);
            }
            found.push(hop);
        }
    }
    found
}

/// The runs of a shortest chain from `old` to `new`, in order. Earlier `hops` are preferred.
pub(super) fn shortest<'a>(
    hops: impl IntoIterator<Item = Hop<'a>>,
    old: &'a FileState,
    new: &'a FileState,
) -> Option<Vec<usize>> {
    // The first edit found from each content is the one nearest to the end.
    let mut onward = HashMap::new();
    for hop in leading_to(hops, old, new) {
        onward.entry(hop.before).or_insert(hop);
    }
    let (mut runs, mut state) = (Vec::new(), old);
    while state != new {
        let hop = onward.remove(state)?;
        runs.push(hop.run);
        state = hop.after;
    }
    Some(runs)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is one run's edit, from the content of its first letter to that of its second.
    fn chain(edits: &str, from: char, to: char) -> Option<Vec<usize>> {
        let state = |letter: char| match letter {
            '?' => FileState::Unknown,
            letter => FileState::Known { mode: 0o100644, id: letter.into() },
        };
        let edits: Vec<Vec<_>> =
            edits.split(' ').map(|edit| edit.chars().map(state).collect()).collect();
        let hops = edits.iter().enumerate().map(|(run, edit)| Hop {
            run,
            before: &edit[0],
            after: &edit[1],
        });
        shortest(hops, &state(from), &state(to))
    }

    #[test]
    fn a_chain_has_no_gap_and_takes_no_detour() {
        for (edits, runs) in [
            ("ad", Some(vec![0])),
            ("cd ab bc", Some(vec![1, 2, 0])),
            ("ab bc cd bd", Some(vec![0, 3])),
            ("ab ba bc cb dc cd", Some(vec![0, 2, 5])),
            ("ad ad", Some(vec![0])),
            ("ab cd", None),
            ("da", None),
            ("bc cb cd", None),
            ("a? ?d", None),
        ] {
            assert_eq!(chain(edits, 'a', 'd'), runs, "{edits}");
        }
    }
}
