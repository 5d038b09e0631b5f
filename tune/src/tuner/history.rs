//! All that a search has measured, without the user's type.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::log::Kind;
use super::{Outcome, Stop};
use crate::space::{Domain, Point, key_of};

pub(crate) struct Entry {
    pub(crate) point: Point,
    pub(crate) outcome: Outcome,
    pub(crate) retimed: bool,
}

pub(crate) struct History {
    pub(crate) domain: Arc<Domain>,
    /// How many the space has, if that is known.
    pub(crate) points: Option<u64>,
    /// In the order in which they were told.
    pub(crate) entries: Vec<Entry>,
    /// The place of each point's entry, and that of the first that succeeded.
    places: FxHashMap<Vec<u64>, usize>,
    first_success: usize,
    /// One point's time, after so many trials.
    pub(crate) probes: Vec<(usize, f64)>,
    pub(crate) stop: Stop,
    /// Whether the leaders have been timed again. Then one of those is the best, even if the machine has slowed.
    pub(crate) confirmed: bool,
}

impl History {
    pub(super) fn new(domain: Arc<Domain>, points: Option<u64>) -> Self {
        let (entries, places, probes) = Default::default();
        Self { domain, points, entries, places, first_success: 0, probes, stop: Stop::Caller, confirmed: false }
    }

    /// Takes a measurement. Of two trials of one point, which two writers of one log may make, the first counts.
    pub(super) fn note(&mut self, kind: Kind, point: &[f64], outcome: Outcome) {
        let key = key_of(point);
        match (kind, self.places.get(&key).copied(), outcome) {
            (Kind::Trial, None, outcome) => {
                self.places.insert(key, self.entries.len());
                self.entries.push(Entry { point: point.to_vec(), outcome, retimed: false });
            }
            // Each of two writers may probe a point of its own.
            (Kind::Probe, Some(place), Ok(cost)) if place == self.first_success => {
                self.probes.push((self.entries.len(), cost));
            }
            (Kind::Retimed, Some(place), outcome) => {
                (self.entries[place].outcome, self.entries[place].retimed) = (outcome, true);
            }
            _ => {}
        }
        self.first_success += self.entries[self.first_success..].iter().take_while(|it| it.outcome.is_err()).count();
    }

    /// The point that is timed again and again, to measure drift.
    pub(super) fn probed(&self) -> Option<&Point> {
        self.entries.get(self.first_success).map(|it| &it.point)
    }

    /// The costs and places of the entries that succeeded, the best first.
    pub(crate) fn leaders(&self) -> Vec<(f64, usize)> {
        let mut leaders: Vec<_> =
            self.entries.iter().zip(0..).filter_map(|(it, index)| Some((*it.outcome.as_ref().ok()?, index))).collect();
        leaders.sort_by(|x, y| x.0.total_cmp(&y.0));
        if let Some(place) = leaders.iter().position(|&(_, index)| self.confirmed && self.entries[index].retimed) {
            leaders[..=place].rotate_right(1);
        }
        leaders
    }
}
