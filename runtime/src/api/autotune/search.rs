//! The search for a step's fastest strategy, which is the same on every device.

use std::time::Duration;

use einfold_dispatch::Table;
use einfold_planner::sort::sort_by_float;
use einfold_tune::{Space, Tuner};

use super::Autotune;
use crate::Error;

/// How many of a step's fastest strategies are timed again, and how often. The least of many timings is partly luck.
pub(super) const FINALISTS: usize = 4;
pub(super) const FINAL_ROUNDS: usize = 3;

/// The share of a step's time that its search may take. The rest is for its finalists.
const SEARCH_SHARE: f64 = 0.8;

/// One step on one device, with tensors to time it on.
pub(crate) trait TimedStep {
    /// A strategy, as a point of a search space.
    type Strategy: Clone + std::fmt::Debug;

    /// The strategies that are worth timing.
    fn space(&self) -> Result<Space<Self::Strategy>, Error>;

    /// Those to time first: the one that runs the step now, and then those that the cost model expects most of.
    fn favourites(&self) -> Vec<Self::Strategy>;

    /// The seconds of one run.
    fn time(&mut self, strategy: &Self::Strategy) -> Result<f64, Error>;

    /// Adds timings to a table. The finalists come first.
    fn record(&self, timings: &[(Self::Strategy, f64)], table: &mut Table) -> Result<(), Error>;
}

impl Autotune<'_> {
    /// Tunes steps one after another, and gives each a share of the time by its weight. `open` allocates a step's tensors.
    /// Without a number of `trials`, only the time ends a step's search.
    pub(crate) fn tune_steps<S, T: TimedStep>(
        &mut self,
        mut steps: Vec<(S, f64)>,
        trials: Option<usize>,
        open: impl Fn(S) -> Result<T, Error>,
    ) -> Result<Table, Error> {
        self.start();
        sort_by_float(&mut steps, |it| -it.1);
        let (mut table, total, mut done) = (Table::new(), steps.iter().map(|it| it.1).sum::<f64>(), 0.0);
        for (step, weight) in steps {
            let (mut step, share) = (open(step)?, weight / total);
            let left = self.time.saturating_sub(self.started.elapsed());
            let limit = (self.time < Duration::MAX).then(|| left.mul_f64(SEARCH_SHARE * share / share.max(1.0 - done)));
            let mut timings = self.search(&mut step, trials, limit, Some(done))?;
            // The current choice is the first trial, and stays among the finalists.
            sort_by_float(&mut timings[1..], |it| it.1);
            if !self.stopped && timings.len() > 1 {
                let finalists = 0..FINALISTS.min(timings.len());
                timings[finalists.clone()].iter_mut().for_each(|it| it.1 = f64::INFINITY);
                retime(&mut timings[finalists], FINAL_ROUNDS, |strategy| step.time(strategy))?;
            }
            step.record(&timings, &mut table)?;
            done += share;
            if !self.goes_on(done) {
                break;
            }
        }
        Ok(table)
    }

    /// Times the strategies that a [`Tuner`] asks for, and at least one. A strategy that fails is left out, unless all do.
    /// With a share of the run that is `done`, it reports that after each timing, and can be stopped there.
    pub(super) fn search<T: TimedStep>(
        &mut self,
        step: &mut T,
        trials: Option<usize>,
        limit: Option<Duration>,
        done: Option<f64>,
    ) -> Result<Vec<(T::Strategy, f64)>, Error> {
        let favourites = step.favourites();
        let mut tuner = Tuner::new(&step.space()?).seed(self.seed).include(favourites.iter().cloned());
        if let Some(trials) = trials {
            tuner = tuner.budget(trials);
        }
        if let Some(limit) = limit {
            tuner = tuner.time_limit(limit);
        }
        let (mut search, mut timings) = (tuner.start()?, Vec::new());
        while let Some(ticket) = search.ask() {
            let seconds = step.time(ticket.config());
            timings.extend(seconds.iter().map(|&seconds| (ticket.config().clone(), seconds)));
            search.tell(&ticket, seconds)?;
            if done.is_some_and(|done| !self.goes_on(done)) {
                break;
            }
        }
        if timings.is_empty() {
            let current = favourites.into_iter().next().expect("a space has a point");
            let seconds = step.time(&current)?;
            timings.push((current, seconds));
        }
        Ok(timings)
    }
}

/// Times the entries in turn, round after round, and keeps each one's least. Any drift of the machine then affects all.
pub(super) fn retime<S>(
    timings: &mut [(S, f64)],
    rounds: usize,
    mut time: impl FnMut(&S) -> Result<f64, Error>,
) -> Result<(), Error> {
    for _ in 0..rounds {
        for (entry, seconds) in &mut *timings {
            *seconds = seconds.min(time(entry)?);
        }
    }
    Ok(())
}
