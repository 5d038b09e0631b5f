//! What a search is asked for.

mod refine;
mod sliced;
mod stage;
mod tournament;
mod whole;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sliced::Freedom;
use stage::{Goal, Stage};

use crate::charge::Charge;
use crate::count::Count;
use crate::{MemoryError, Network, Path};

/// What a search makes small.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Objective {
    /// The scalar products. Near-ties go to the path that should run faster.
    #[default]
    Products,
    /// The most elements that intermediates hold at once. Twice the products have to save about 1% of them.
    Peak,
    /// An estimate of the time, which counts memory traffic as well as products.
    Time,
}

/// The best path that a running search has so far.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct SearchProgress {
    /// The time since the search began.
    pub elapsed: Duration,
    /// Its products, over all slices.
    pub products: f64,
    /// The most elements that its intermediates hold at once.
    pub peak_elements: f64,
    /// Its number of slices.
    pub slices: u64,
}

type Watcher = Arc<dyn Fn(&SearchProgress) + Send + Sync>;

/// A search for a [`Path`], and its settings.
///
/// ```
/// use einfold_planner::{Equation, Search};
///
/// let network = "ab,bc,cd->ad".parse::<Equation>()?.bind(&[[64, 64]; 3])?;
/// let path = Search::new().memory_limit(1024, size_of::<f64>()).run(&network)?;
/// assert_eq!((path.slices(), path.peak_elements(), path.overhead()), (64, Some(64), 1.0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Search {
    objective: Objective,
    time: Option<Duration>,
    threads: usize,
    seed: u64,
    limit: Option<Limit>,
    max_overhead: f64,
    watcher: Option<Watcher>,
}

#[derive(Clone, Copy, Debug)]
struct Limit {
    bytes: u128,
    element_bytes: u128,
}

impl Limit {
    fn elements(self) -> Count {
        Count(self.bytes / self.element_bytes)
    }
}

impl Search {
    /// The default search: for the fewest products, with an effort that is counted, and so the same on every machine.
    pub fn new() -> Self {
        let objective = Objective::default();
        Self { objective, time: None, threads: 1, seed: 0, limit: None, max_overhead: 1000.0, watcher: None }
    }

    /// What to make small.
    pub fn objective(self, objective: Objective) -> Self {
        Self { objective, ..self }
    }

    /// Searches for this long, or until the path is proved best. The path then depends on the machine and its load.
    pub fn time(self, time: Duration) -> Self {
        Self { time: Some(time), ..self }
    }

    /// How many threads search for the given [`time`](Self::time). A counted search runs on the caller's alone.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: threads.max(1), ..self }
    }

    /// The seed of the random choices. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Slices labels until the path's [peak](Path::peak_elements), at `element_bytes` each, is at most `bytes`.
    pub fn memory_limit(self, bytes: u128, element_bytes: usize) -> Self {
        Self { limit: Some(Limit { bytes, element_bytes: element_bytes.max(1) as u128 }), ..self }
    }

    /// Refuses a memory limit that takes more than this many times the products of the best path without slices.
    /// The default is 1000.
    pub fn max_overhead(self, factor: f64) -> Self {
        Self { max_overhead: factor.max(1.0), ..self }
    }

    /// Calls `watcher` with each better path, and last with the one that is returned. Calls do not overlap.
    pub fn progress(self, watcher: impl Fn(&SearchProgress) + Send + Sync + 'static) -> Self {
        Self { watcher: Some(Arc::new(watcher)), ..self }
    }

    /// Searches.
    ///
    /// # Errors
    /// If the memory limit takes more than the [greatest overhead](Self::max_overhead), or 2^64 slices.
    pub fn run(&self, network: &Network) -> Result<Path, MemoryError> {
        let start = Instant::now();
        // A stage that may be followed by another takes a third of the time that is left.
        let stage = |goal: Goal, is_last: bool| {
            let left = self.time.map(|time| time.saturating_sub(start.elapsed()));
            Stage::new(self, network, goal, start, left.map(|left| if is_last { left } else { left / 3 }))
        };
        let is_last = self.limit.is_none();
        let mut path = match self.objective {
            Objective::Products => whole::search(stage(Goal::Least(Charge::NONE), is_last), None),
            Objective::Time => whole::search(stage(Goal::Least(Charge::TIME), is_last), None),
            Objective::Peak => {
                let cheap = whole::search(stage(Goal::Least(Charge::NONE), false), None);
                whole::search(stage(Goal::Peak, is_last), Some(cheap))
            }
        };
        if let Some(limit) = self.limit {
            let has_time =
                self.time.is_some() && !path.exact && !network.is_empty() && self.objective != Objective::Peak;
            if path.peak > limit.elements() || has_time {
                path = sliced::search(stage(Goal::within_limit(self.objective), true), &path, limit, Freedom::Tree)?;
            }
        }
        self.report(&path, start);
        Ok(path)
    }

    /// Makes a `path` of this network fit the memory limit by slicing more labels. Its tree and its sliced labels stay.
    /// The effort is counted, whatever the search's time.
    ///
    /// # Errors
    /// As [`run`](Self::run), with the overhead over the path's own steps.
    ///
    /// # Panics
    /// It may, if the path was made for another network.
    pub fn fit(&self, network: &Network, path: &Path) -> Result<Path, MemoryError> {
        let Some(limit) = self.limit.filter(|limit| path.peak > limit.elements()) else { return Ok(path.clone()) };
        let stage = Stage::new(self, network, Goal::within_limit(self.objective), Instant::now(), None);
        sliced::search(stage, path, limit, Freedom::Slices)
    }

    fn report(&self, path: &Path, start: Instant) {
        if let Some(watcher) = &self.watcher {
            let (products, peak_elements) = (path.products.0 as f64, path.peak.0 as f64);
            watcher(&SearchProgress { elapsed: start.elapsed(), products, peak_elements, slices: path.slices() });
        }
    }
}

impl Default for Search {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Search {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Search")
            .field("objective", &self.objective)
            .field("time", &self.time)
            .field("threads", &self.threads)
            .field("seed", &self.seed)
            .field("limit", &self.limit)
            .field("max_overhead", &self.max_overhead)
            .finish_non_exhaustive()
    }
}
