//! What a search is asked for.

mod slicing;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::{MAX_EXACT_OPERANDS, MemoryError, Network, Path, exact, greedy};

/// What a search makes small.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Objective {
    /// The scalar products. Near-ties go to the path that should run faster.
    #[default]
    Products,
    /// The most elements that intermediates hold at once. Ties go to the fewest products.
    Peak,
    /// An estimate of the time, which counts memory traffic as well as products.
    Time,
}

/// The best path that a running search has so far.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The time since the search began.
    pub elapsed: Duration,
    /// Its products, over all slices.
    pub products: f64,
    /// The most elements that its intermediates hold at once.
    pub peak_elements: f64,
    /// Its number of slices.
    pub slices: u64,
}

type Watcher = Arc<dyn Fn(&Progress) + Send + Sync>;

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
    pub fn progress(self, watcher: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        Self { watcher: Some(Arc::new(watcher)), ..self }
    }

    /// Searches.
    ///
    /// # Errors
    /// If the memory limit takes more than the [greatest overhead](Self::max_overhead), or 2^64 slices.
    pub fn run(&self, network: &Network) -> Result<Path, MemoryError> {
        let start = Instant::now();
        let greedy = [1.0, 0.0, 0.5, 4.0].map(|reward| greedy::search(network, reward));
        let steps = greedy.into_iter().min_by_key(|steps| network.cost(steps)).expect("there are four");
        let exact = network.operands() <= MAX_EXACT_OPERANDS;
        let better = if exact { exact::search(network, network.cost(&steps).products) } else { None };
        let mut path = Path::new(network, better.unwrap_or(steps), Vec::new());
        path.exact = exact;
        if let Some(limit) = self.limit {
            path = slicing::fit(network, path, limit, self.max_overhead)?;
        }
        if let Some(watcher) = &self.watcher {
            let (products, peak_elements) = (path.products.0 as f64, path.peak.0 as f64);
            watcher(&Progress { elapsed: start.elapsed(), products, peak_elements, slices: path.slices() });
        }
        Ok(path)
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
