//! The tuner: its settings, and the ways to run it.

mod features;
mod history;
mod isolation;
mod log;
mod proposer;
mod run;
mod search;
mod stopwatch;
mod surrogate;

use std::fmt::{Debug, Display};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::Duration;

use crate::space::Point;
use crate::{Error, Space};
pub(crate) use history::History;
pub use isolation::{Isolation, serve};
pub use run::{Failure, Run, Stop, Trial};
pub use search::{Search, Ticket};
pub use stopwatch::Stopwatch;

/// The budget of trials if there is no other.
const DEFAULT_BUDGET: usize = 100;

/// A finite cost, or why there is none.
type Outcome = Result<f64, String>;

/// What a cost function may return: an `f64`, or a `Result` of one. An `Err`, a NaN or an infinity is a failed trial.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a cost",
    label = "return an `f64` or a `Result<f64, impl Display>`"
)]
pub trait Cost {
    /// The cost if it is finite, or else the reason.
    ///
    /// # Errors
    /// If the trial failed.
    fn outcome(self) -> Result<f64, String>;
}

impl Cost for f64 {
    fn outcome(self) -> Outcome {
        if self.is_finite() { Ok(self) } else { Err(format!("the cost is {self}")) }
    }
}

impl<E: Display> Cost for Result<f64, E> {
    fn outcome(self) -> Outcome {
        self.map_err(|error| error.to_string())?.outcome()
    }
}

/// A panic is a failed trial too.
fn outcome_of<R: Cost>(cost: impl FnOnce() -> R) -> Outcome {
    catch_unwind(AssertUnwindSafe(|| cost().outcome())).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(format!("it panicked: {}", message.unwrap_or("with no message")))
    })
}

/// Searches a [`Space`] for the configuration with the lowest cost.
///
/// It starts from a padded Latin design. Then a Gaussian process picks each next trial, among the best points'
/// neighbours, the samples of a CMA-ES and random points. It never asks for a point twice, or for an infeasible one.
///
/// ```
/// use einfold::tune::{Space, Tuner};
///
/// let space = Space::from_rows(&["chunk"], [1, 16, 256].map(|chunk| vec![chunk]))?;
/// let data = vec![1_u32; 10_000];
/// let run = Tuner::new(&space).time(|config| data.chunks(config[0]).map(|it| it.iter().sum::<u32>()).max())?;
/// println!("{:?} takes {} s", run.best().config, run.best().cost);
/// # Ok::<(), einfold::tune::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Tuner<C> {
    space: Space<C>,
    budget: Option<usize>,
    time_limit: Option<Duration>,
    seed: u64,
    /// Each known point, or how it prints if it is not in the space.
    included: Vec<Result<Point, String>>,
    log: Option<PathBuf>,
    tag: String,
    #[cfg(feature = "progress")]
    progress: bool,
}

impl<C> Tuner<C> {
    /// With a budget of 100 trials, and seed 0.
    pub fn new(space: &Space<C>) -> Self {
        Self {
            space: space.clone(),
            budget: None,
            time_limit: None,
            seed: 0,
            included: Vec::new(),
            log: None,
            tag: String::new(),
            #[cfg(feature = "progress")]
            progress: false,
        }
    }

    /// The most trials, counting those that fail and those already in the log.
    pub fn budget(self, trials: usize) -> Self {
        Self { budget: Some(trials), ..self }
    }

    /// Starts no further trial after this long. Without a [`budget`](Self::budget), it is the only limit.
    pub fn time_limit(self, limit: Duration) -> Self {
        Self { time_limit: Some(limit), ..self }
    }

    /// The same seed and costs give the same trials.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Tries these known points first.
    pub fn include(mut self, configs: impl IntoIterator<Item = C>) -> Self
    where
        C: Debug,
    {
        let locate = |config: C| {
            Some((self.space.locate)(&config))
                .filter(|it| self.space.domain.contains(it))
                .ok_or_else(|| format!("{config:?}"))
        };
        self.included.extend(configs.into_iter().map(locate));
        self
    }

    /// Appends each trial to this file, and resumes from those that it holds. Another space's log is refused.
    pub fn log(self, path: impl Into<PathBuf>) -> Self {
        Self { log: Some(path.into()), ..self }
    }

    /// Names what is measured, such as a kernel's version and the machine. A log with another tag is refused.
    pub fn tag(self, tag: impl Into<String>) -> Self {
        Self { tag: tag.into(), ..self }
    }

    /// Shows a progress bar, if standard error is a terminal.
    #[cfg(feature = "progress")]
    pub fn progress(self) -> Self {
        Self { progress: true, ..self }
    }

    fn trials(&self) -> usize {
        self.budget.unwrap_or(if self.time_limit.is_some() { usize::MAX } else { DEFAULT_BUDGET })
    }

    /// Begins a search that the caller drives by `ask` and `tell`.
    ///
    /// # Errors
    /// If the budget is zero, an included point is not in the space, or the log cannot be used.
    pub fn start(&self) -> Result<Search<C>, Error> {
        Error::require(self.budget != Some(0), "the budget", "must be at least 1")?;
        let included =
            self.included.iter().cloned().collect::<Result<_, _>>().map_err(|config| Error::Infeasible { config })?;
        Search::new(self, included)
    }

    /// Calls `cost` once for each trial, on this thread. An `Err`, a NaN, an infinity or a panic is a failed trial.
    ///
    /// # Errors
    /// As for [`start`](Self::start), and if every trial fails.
    pub fn minimize<R: Cost>(&self, mut cost: impl FnMut(&C) -> R) -> Result<Run<C>, Error> {
        self.start()?.drive(false, |_, config, _| Ok(outcome_of(|| cost(config))))
    }

    /// As [`minimize`](Self::minimize), with one trial at a time for each of rayon's threads. It does not suit timings.
    ///
    /// # Errors
    /// As for [`minimize`](Self::minimize).
    pub fn minimize_parallel<R: Cost>(&self, cost: impl Fn(&C) -> R + Sync) -> Result<Run<C>, Error>
    where
        C: Sync,
    {
        let mut search = self.start()?;
        loop {
            let tickets: Vec<_> = std::iter::from_fn(|| search.ask()).take(rayon::current_num_threads()).collect();
            if tickets.is_empty() {
                return search.finish();
            }
            search.run_in_parallel(&tickets, |config| outcome_of(|| cost(config)))?;
        }
    }

    /// Minimises the seconds that `work` takes. It warms up, repeats, gives up on hopeless points, watches for drift, and
    /// at the end times the leaders afresh. What `work` returns is kept from the optimiser and otherwise ignored.
    ///
    /// # Errors
    /// As for [`minimize`](Self::minimize), and if `work` returns a `Result`, whose quick `Err` would be the fastest.
    pub fn time<R>(&self, mut work: impl FnMut(&C) -> R) -> Result<Run<C>, Error> {
        // No bound can say "anything but a `Result`".
        let fallible = std::any::type_name::<R>().split('<').next().is_some_and(|name| name.ends_with("::Result"));
        Error::require(!fallible, "the timed work", "returns a `Result`: unwrap it, or use `time_with`")?;
        self.time_with(|config, stopwatch| stopwatch.time(|| work(std::hint::black_box(config))))
    }

    /// As [`time`](Self::time), where `trial` may prepare, check its result or fail, and gives the stopwatch only the work.
    ///
    /// # Errors
    /// As for [`minimize`](Self::minimize).
    pub fn time_with<R: Cost>(&self, mut trial: impl FnMut(&C, Stopwatch) -> R) -> Result<Run<C>, Error> {
        self.start()?.drive(true, |_, config, stopwatch| Ok(outcome_of(|| trial(config, stopwatch))))
    }

    /// As [`minimize`](Self::minimize), with each trial in a process that calls [`serve`]. A crash or a hang is a failure.
    ///
    /// # Errors
    /// Also if the process cannot be started, or does not reach `serve`.
    pub fn minimize_isolated(&self, isolation: &Isolation) -> Result<Run<C>, Error> {
        self.isolated(false, isolation)
    }

    /// As [`time_with`](Self::time_with), with each trial in a process that calls [`serve`].
    ///
    /// # Errors
    /// Also if the process cannot be started, or does not reach `serve`.
    pub fn time_isolated(&self, isolation: &Isolation) -> Result<Run<C>, Error> {
        self.isolated(true, isolation)
    }

    fn isolated(&self, timed: bool, isolation: &Isolation) -> Result<Run<C>, Error> {
        Isolation::check_not_nested()?;
        let space = isolation::fingerprint(&self.space.domain);
        self.start()?.drive(timed, |point, _, stopwatch| isolation.run(space, point, stopwatch))
    }
}
