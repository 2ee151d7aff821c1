//! What one launch has shown of which model answered.

use crate::{
    gate::Effort,
    model::{Evidence, Name, Verdict},
};

/// A model's name, and who gave it.
pub(super) type Named = (Evidence, Name);

/// Everything that was said of who answered for one role or helper.
#[derive(Clone, Debug, Default)]
pub(super) struct Sightings {
    /// The weakest of the witness's sightings that fit, since each covers only its own request.
    witnessed: Option<Named>,
    /// The best of the tool's sightings that fit.
    reported: Option<Named>,
    /// The first model outside the plan.
    pub drift: Option<Named>,
    /// A reply whose model cannot be told.
    pub opaque: Option<Named>,
    /// The effort sent; one that cannot be compared outlasts one that can.
    pub effort: Option<Effort>,
    pub effort_drifted: bool,
}

impl Sightings {
    pub fn fits(&mut self, evidence: Evidence, name: &Name) {
        let (slot, replaces): (_, fn(Evidence, Evidence) -> bool) = match evidence {
            Evidence::Gateway | Evidence::Wire => (&mut self.witnessed, |new, old| new < old),
            _ => (&mut self.reported, |new, old| new > old),
        };
        if slot.as_ref().is_none_or(|(old, _)| replaces(evidence, *old)) {
            *slot = Some((evidence, name.clone()));
        }
    }

    pub fn sent(&mut self, effort: &Effort) {
        if matches!(self.effort, None | Some(Effort::Level(_)))
            && self.effort.as_ref() != Some(effort)
        {
            self.effort = Some(effort.clone());
        }
    }

    /// Adds what was said of another model that the same role plans.
    pub fn absorb(&mut self, other: &Self) {
        other.answer().inspect(|(evidence, name)| self.fits(*evidence, name));
        other.effort.iter().for_each(|effort| self.sent(effort));
        self.opaque = self.opaque.take().or_else(|| other.opaque.clone());
    }

    /// The answer that fits the plan, if there was one. A request alone is none.
    pub fn answer(&self) -> Option<&Named> {
        self.fitting().filter(|(evidence, _)| *evidence > Evidence::Requested)
    }

    /// Whether any reply is known to have come.
    pub fn answered(&self) -> bool {
        self.answer().is_some() || self.opaque.is_some()
    }

    /// The same, less what the witness said for the plan.
    pub fn without_witness(&self) -> Self {
        Self { witnessed: None, ..self.clone() }
    }

    /// The verdict, and what it rests on.
    pub fn verdict(&self) -> (Verdict, Option<&Named>) {
        match (&self.drift, &self.opaque, self.answer()) {
            (Some(drift), ..) => (Verdict::Drift, Some(drift)),
            (_, Some(opaque), _) => (Verdict::Unverified, Some(opaque)),
            (.., Some(answer)) => (Verdict::Match, Some(answer)),
            _ => (Verdict::Unverified, self.fitting()),
        }
    }

    fn fitting(&self) -> Option<&Named> {
        self.witnessed.as_ref().or(self.reported.as_ref())
    }
}
