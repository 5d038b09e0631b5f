//! A search in progress: its budgets, what is in flight, and its record.

use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use rayon::prelude::*;

use super::log::{Kind, Log, Record};
use super::proposer::Proposer;
use super::{Cost, History, Outcome, Run, Stop, Stopwatch, Tuner};
use crate::space::Point;
use crate::{Error, Space, stats};

/// In a timed search: the trials between two probes, how many leaders are timed again at the end, and how often.
const PROBE_INTERVAL: usize = 10;
const LEADERS: usize = 5;
const ROUNDS: usize = 5;

/// A search that the caller drives, with any number of trials in flight. See [`Tuner::start`].
///
/// ```
/// use einfold::tune::{Space, Tuner};
///
/// let space = Space::from_rows(&["x"], (1..=100_i32).map(|x| vec![x]))?;
/// let mut search = Tuner::new(&space).budget(30).start()?;
/// while let tickets @ [_, ..] = &mut [search.ask(), search.ask()].into_iter().flatten().collect::<Vec<_>>()[..] {
///     for ticket in tickets {
///         let cost = f64::from((ticket.config()[0] - 75).pow(2));
///         search.tell(ticket, cost)?;
///     }
/// }
/// assert_eq!(search.finish()?.best().config, [75]);
/// # Ok::<(), einfold::tune::Error>(())
/// ```
pub struct Search<C> {
    space: Space<C>,
    /// Tells its tickets from another search's.
    serial: u64,
    proposer: Proposer,
    budget: usize,
    deadline: Option<Instant>,
    history: History,
    log: Option<Log>,
    #[cfg(feature = "progress")]
    /// With the lowest cost so far.
    bar: Option<(indicatif::ProgressBar, f64)>,
}

/// A trial that has been asked for.
#[derive(Debug)]
pub struct Ticket<C> {
    config: C,
    search: u64,
    number: usize,
}

impl<C> Ticket<C> {
    /// What to try.
    pub fn config(&self) -> &C {
        &self.config
    }
}

impl<C> Search<C> {
    pub(super) fn new(tuner: &Tuner<C>, included: Vec<Point>) -> Result<Self, Error> {
        static SEARCHES: AtomicU64 = AtomicU64::new(0);
        let (space, budget) = (tuner.space.clone(), tuner.trials());
        let deadline = tuner.time_limit.and_then(|limit| Instant::now().checked_add(limit));
        let (log, records) =
            tuner.log.as_ref().map(|path| Log::open(path, &tuner.tag, &space.domain)).transpose()?.unzip();
        let records: Vec<Record> = records.unwrap_or_default();
        let logged = records.iter().filter(|record| record.kind == Kind::Trial).count();
        let mut search = Self {
            serial: SEARCHES.fetch_add(1, Ordering::Relaxed),
            proposer: Proposer::new(&space.domain, included, budget, logged, tuner.seed),
            history: History::new(std::sync::Arc::clone(&space.domain), space.count()),
            #[cfg(feature = "progress")]
            bar: tuner.progress.then(|| (progress_bar(budget, space.count()), f64::INFINITY)),
            space,
            budget,
            deadline,
            log,
        };
        for Record { kind, point, outcome } in records {
            if kind != Kind::Trial {
                search.history.note(kind, &point, outcome);
            } else if let Some(number) = search.proposer.take(point) {
                search.note_trial(number, outcome);
            }
        }
        Ok(search)
    }

    /// A point that has not been tried, or `None` if a budget or the space is used up. Trials in flight count.
    pub fn ask(&mut self) -> Option<Ticket<C>> {
        let asked = self.proposer.asked.len();
        self.history.stop = match () {
            () if self.space.count() == Some(asked as u64) => Stop::SpaceExhausted,
            () if asked >= self.budget => Stop::Budget,
            () if asked > 0 && self.is_late() => Stop::TimeLimit,
            () => match self.proposer.propose(&self.space.domain) {
                Some(number) => {
                    let config = (self.space.build)(&self.proposer.asked[number].point);
                    return Some(Ticket { config, search: self.serial, number });
                }
                None => Stop::SpaceExhausted,
            },
        };
        None
    }

    fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Takes a trial's cost, in any order. An `Err`, a NaN or an infinity is a failed trial.
    ///
    /// # Errors
    /// If the ticket is another search's or has been told, or the log cannot be written. In that case the trial counts.
    pub fn tell(&mut self, ticket: &Ticket<C>, cost: impl Cost) -> Result<(), Error> {
        Error::require(ticket.search == self.serial, "the ticket", "is from another search")?;
        Error::require(self.proposer.asked[ticket.number].cost.is_none(), "the ticket", "has been told already")?;
        let (point, outcome) = (self.proposer.asked[ticket.number].point.clone(), cost.outcome());
        self.note_trial(ticket.number, outcome.clone());
        self.write(Kind::Trial, &point, &outcome)
    }

    /// Logs each trial as it ends, and takes them all in the tickets' order.
    pub(super) fn run_in_parallel(
        &mut self,
        tickets: &[Ticket<C>],
        cost: impl Fn(&C) -> Outcome + Sync,
    ) -> Result<(), Error>
    where
        C: Sync,
    {
        let (log, domain, asked) = (self.log.as_mut().map(Mutex::new), &self.space.domain, &self.proposer.asked);
        let run = |ticket: &Ticket<C>| {
            let outcome = cost(&ticket.config);
            if let Some(log) = &log {
                log.lock().expect("appending does not panic").append(
                    domain,
                    Kind::Trial,
                    &asked[ticket.number].point,
                    &outcome,
                )?;
            }
            Ok(outcome)
        };
        let outcomes = tickets.par_iter().map(run).collect::<Result<Vec<_>, Error>>()?;
        tickets.iter().zip(outcomes).for_each(|(ticket, outcome)| self.note_trial(ticket.number, outcome));
        Ok(())
    }

    /// The trials that have been told.
    ///
    /// # Errors
    /// If none succeeded.
    pub fn finish(self) -> Result<Run<C>, Error> {
        Run::new(self.history, &*self.space.build)
    }

    fn write(&mut self, kind: Kind, point: &[f64], outcome: &Outcome) -> Result<(), Error> {
        self.log.as_mut().map_or(Ok(()), |log| log.append(&self.space.domain, kind, point, outcome))
    }

    fn note_trial(&mut self, number: usize, outcome: Outcome) {
        let asked = &mut self.proposer.asked[number];
        let cost = *asked.cost.insert(*outcome.as_ref().unwrap_or(&f64::INFINITY));
        self.history.note(Kind::Trial, &asked.point, outcome);
        self.show_progress(cost);
    }

    #[cfg(feature = "progress")]
    fn show_progress(&mut self, cost: f64) {
        if let Some((bar, best)) = &mut self.bar {
            if cost < *best {
                *best = cost;
                bar.set_message(format!("best {cost:.4e}"));
            }
            bar.inc(1);
        }
    }

    #[cfg(not(feature = "progress"))]
    fn show_progress(&mut self, _: f64) {}

    /// Asks and tells to the end. `measure` is called on this thread, and more than once for a point only if `timed`.
    pub(super) fn drive(
        mut self,
        timed: bool,
        mut measure: impl FnMut(&[f64], &C, Stopwatch) -> Result<Outcome, Error>,
    ) -> Result<Run<C>, Error> {
        let mut stopwatch = Stopwatch { best: self.history.leaders().first().map(|&(cost, _)| cost) };
        let mut next_probe = self.history.probes.last().map_or(0, |&(trials, _)| trials + PROBE_INTERVAL);
        while let Some(ticket) = self.ask() {
            let outcome = measure(&self.proposer.asked[ticket.number].point, &ticket.config, stopwatch)?;
            stopwatch.best = stopwatch.best.into_iter().chain(outcome.clone()).reduce(f64::min);
            self.tell(&ticket, outcome)?;
            let trials = self.history.entries.len();
            if timed && trials >= next_probe && stopwatch.best.is_some() && !self.is_late() {
                self.probe(&mut measure)?;
                next_probe = trials + PROBE_INTERVAL;
            }
        }
        if timed {
            self.retime_leaders(&mut measure)?;
            self.history.confirmed = true;
        }
        self.finish()
    }

    /// Times the first point that succeeded again.
    fn probe(
        &mut self,
        measure: &mut impl FnMut(&[f64], &C, Stopwatch) -> Result<Outcome, Error>,
    ) -> Result<(), Error> {
        let Some(point) = self.history.probed().cloned() else {
            return Ok(());
        };
        let outcome = measure(&point, &(self.space.build)(&point), Stopwatch::default())?;
        self.write(Kind::Probe, &point, &outcome)?;
        self.history.note(Kind::Probe, &point, outcome);
        Ok(())
    }

    /// The lowest of many timings is partly luck. So the leaders are timed afresh, in turns, until the best is one that
    /// has been. Past the time limit, one batch gets one round.
    fn retime_leaders(
        &mut self,
        measure: &mut impl FnMut(&[f64], &C, Stopwatch) -> Result<Outcome, Error>,
    ) -> Result<(), Error> {
        const MOST_BATCHES: usize = 4;
        for _ in 0..MOST_BATCHES {
            let (leaders, entries) = (self.history.leaders(), &self.history.entries);
            if leaders.first().is_none_or(|&(_, index)| entries[index].retimed) {
                break;
            }
            let unconfirmed = leaders.iter().map(|&(_, index)| &entries[index]).filter(|entry| !entry.retimed);
            let mut batch: Vec<_> = unconfirmed.take(LEADERS).map(|entry| (entry.point.clone(), Vec::new())).collect();
            for _ in (0..ROUNDS).take_while(|&round| round == 0 || !self.is_late()) {
                for (point, outcomes) in &mut batch {
                    outcomes.push(measure(point, &(self.space.build)(point), Stopwatch::default())?);
                }
            }
            for (point, outcomes) in batch {
                let outcome = outcomes
                    .into_iter()
                    .collect::<Result<Vec<_>, _>>()
                    .map(|costs| stats::median(&costs).unwrap_or(f64::NAN));
                self.write(Kind::Retimed, &point, &outcome)?;
                self.history.note(Kind::Retimed, &point, outcome);
            }
            if self.is_late() {
                break;
            }
        }
        Ok(())
    }
}

#[cfg(feature = "progress")]
fn progress_bar(budget: usize, points: Option<u64>) -> indicatif::ProgressBar {
    let length = points.into_iter().chain((budget < usize::MAX).then_some(budget as u64)).min();
    let style =
        indicatif::ProgressStyle::with_template("{bar:30} {pos} trials in {elapsed}  {msg}").expect("a valid template");
    indicatif::ProgressBar::with_draw_target(length, indicatif::ProgressDrawTarget::stderr()).with_style(style)
}

impl<C> fmt::Debug for Search<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (asked, told) = (self.proposer.asked.len(), self.history.entries.len());
        f.debug_struct("Search").field("space", &self.space).field("asked", &asked).field("told", &told).finish()
    }
}
