//! How much of a search is left.

use std::time::{Duration, Instant};

/// A budget of work or of time. The unit of work is one offer of a rotation, and other work is reckoned in it.
#[derive(Clone)]
pub(crate) struct Effort {
    spent: u64,
    end: End,
}

#[derive(Clone)]
enum End {
    Work(f64),
    Time(Instant, Duration),
}

impl Effort {
    pub(crate) fn counted(work: f64) -> Self {
        Self { spent: 0, end: End::Work(work) }
    }

    /// From now on.
    pub(crate) fn timed(time: Duration) -> Self {
        Self { spent: 0, end: End::Time(Instant::now(), time.max(Duration::from_nanos(1))) }
    }

    pub(crate) fn spend(&mut self, work: usize) {
        self.spent += work as u64;
    }

    /// Lowers a counted budget to `work`.
    pub(crate) fn cap(&mut self, work: f64) {
        if let End::Work(budget) = &mut self.end {
            *budget = budget.min(work);
        }
    }

    /// Counts the first `share` of a counted budget as spent.
    pub(crate) fn skip_to(&mut self, share: f64) {
        self.spent = (share * self.work()) as u64;
    }

    /// The share that is used. It passes 1 at the end.
    pub(crate) fn used(&self) -> f64 {
        match self.end {
            End::Work(budget) => self.spent as f64 / budget,
            End::Time(start, time) => start.elapsed().as_secs_f64() / time.as_secs_f64(),
        }
    }

    /// The share that will be used after `work` more.
    pub(crate) fn after(&self, work: f64) -> f64 {
        self.used() + work / self.work()
    }

    /// About how much work the whole budget is.
    pub(crate) fn work(&self) -> f64 {
        /// Measured on one core of an AMD EPYC. It only sizes the stages: the clock ends them.
        const WORK_PER_SECOND: f64 = 1.6e7;
        match self.end {
            End::Work(budget) => budget,
            End::Time(_, time) => time.as_secs_f64() * WORK_PER_SECOND,
        }
    }
}
