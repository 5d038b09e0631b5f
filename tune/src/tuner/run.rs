//! A finished search.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::History;
use super::log::{self, Kind, Record};
use crate::{Error, Report};

/// Why a search ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The budget of trials is used up.
    Budget,
    /// The time is used up.
    TimeLimit,
    /// Every point has been tried, or in a space that is not listed, no other could be drawn.
    SpaceExhausted,
    /// The caller finished it early.
    Caller,
    /// It was read from a log, which does not say.
    Unknown,
}

/// A trial that succeeded.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Trial<C> {
    /// Its place among all trials, from 1.
    pub number: usize,
    /// What was tried.
    pub config: C,
    /// For a timed search, in seconds.
    pub cost: f64,
}

/// A trial that failed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Failure<C> {
    /// Its place among all trials, from 1.
    pub number: usize,
    /// What was tried.
    pub config: C,
    /// Its error, or the message of its panic.
    pub reason: String,
}

/// The trials of a search, of which at least one succeeded.
pub struct Run<C> {
    history: History,
    trials: Vec<Trial<C>>,
    failures: Vec<Failure<C>>,
    best: usize,
}

impl<C> Run<C> {
    pub(super) fn new(history: History, build: &dyn Fn(&[f64]) -> C) -> Result<Self, Error> {
        let (mut trials, mut failures) = (Vec::new(), Vec::new());
        for (entry, number) in history.entries.iter().zip(1..) {
            match entry.outcome.clone() {
                Ok(cost) => trials.push(Trial { number, config: build(&entry.point), cost }),
                Err(reason) => failures.push(Failure { number, config: build(&entry.point), reason }),
            }
        }
        match history.leaders().first().and_then(|&(_, index)| trials.iter().position(|it| it.number == index + 1)) {
            Some(best) => Ok(Self { history, trials, failures, best }),
            None => {
                Err(Error::NoBest { trials: failures.len(), cause: failures.into_iter().next().map(|it| it.reason) })
            }
        }
    }

    /// The trial with the lowest cost: in a timed search, among those that were timed again.
    pub fn best(&self) -> &Trial<C> {
        &self.trials[self.best]
    }

    /// The trials that succeeded, in order.
    pub fn trials(&self) -> &[Trial<C>] {
        &self.trials
    }

    /// The trials that failed, in order.
    pub fn failures(&self) -> &[Failure<C>] {
        &self.failures
    }

    /// Why it ended.
    pub fn stop(&self) -> Stop {
        self.history.stop
    }

    /// What the trials show: as text, as a page, or as CSV.
    pub fn report(&self) -> Report<'_> {
        Report::new(&self.history)
    }
}

impl Run<Vec<(String, String)>> {
    /// The trials in a [log](crate::Tuner::log), without their space. A configuration is each axis's name and printed
    /// value, in the order of the names. The log may still be growing, and is not changed.
    ///
    /// # Errors
    /// If the log cannot be read or is damaged, or no trial in it succeeded.
    pub fn from_log(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (domain, points, records) = log::read(path.as_ref())?;
        let domain = Arc::new(domain);
        let mut history = History::new(Arc::clone(&domain), points);
        for Record { kind, point, outcome } in records {
            history.confirmed = kind == Kind::Retimed;
            history.note(kind, &point, outcome);
        }
        history.stop = if points == Some(history.entries.len() as u64) { Stop::SpaceExhausted } else { Stop::Unknown };
        Self::new(history, &|point| {
            domain.axes.iter().zip(point).map(|(axis, &it)| (axis.name.clone(), axis.label(it))).collect()
        })
    }
}

impl<C: fmt::Debug> fmt::Debug for Run<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (trials, failures) = (self.trials.len(), self.failures.len());
        f.debug_struct("Run")
            .field("best", self.best())
            .field("trials", &trials)
            .field("failures", &failures)
            .field("stop", &self.stop())
            .finish()
    }
}
