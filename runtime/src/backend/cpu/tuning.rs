//! The measurements that the CPU's kernels are chosen by.

use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use einfold_cpu::{Costs, Step, Strategy};
use einfold_dispatch::{self as dispatch, Accept, Measurement, Section, Stamp, Table};
use einfold_planner::sort::sort_by_float;
use rustc_hash::FxHashMap;

use super::model::{self, CostModel};
use super::sections::{self, COSTS, SHARING, STEP, TIMINGS, WORK};
use crate::Error;

/// The variables that name the process's table, and say which stamps it may have.
const TABLE: &str = "EINFOLD_TABLE";
const ACCEPT: &str = "EINFOLD_TABLE_ACCEPT";

static OF_PROCESS: OnceLock<Result<Tuning, Error>> = OnceLock::new();

/// The measurements that CPU kernels are chosen by. Clones share them.
///
/// A call uses its [`Context`](crate::Context)'s, or else the process's. That is the one that was
/// [installed](Self::install), or the table that the variable `EINFOLD_TABLE` names, or the [built-in](Self::built_in) costs.
///
/// ```
/// use std::time::Duration;
/// use einfold::{Autotune, Context, Tuning, dispatch::Accept, einsum, ndarray::Array2};
///
/// let (product, a) = (einsum!("ij,kj->ik"), Array2::<f32>::ones((30, 40)));
/// let table = Autotune::new(Duration::from_millis(50)).call(&product, (&a, &a))?;
/// let context = Context::new().tuned(Tuning::new(&table, Accept::Same)?);
/// assert_eq!(product.in_context(&context).eval((&a, &a))?[[0, 0]], 40.0);
/// # Ok::<(), einfold::Error>(())
/// ```
#[derive(Clone)]
pub struct Tuning {
    model: CostModel,
    table: Option<Arc<Loaded>>,
    /// Tells its programs from those of other tunings. It is never 0.
    serial: u64,
}

/// What is kept of a table, beside its cost model.
#[derive(Default)]
struct Loaded {
    /// The rows of each tuned step, the fastest first, by the name of its section.
    steps: FxHashMap<String, Vec<Measurement>>,
    /// Still as text, for a later tuning to add to.
    timings: Option<Section>,
}

impl Tuning {
    /// The costs that are compiled into einfold. There is one set for AVX-512, and one for all other processors.
    pub fn built_in() -> Self {
        Self { model: CostModel::built_in(), table: None, serial: 1 }
    }

    /// No measurements at all: each kind of work has a guessed cost.
    pub fn untuned() -> Self {
        Self::with_model(CostModel::guessed())
    }

    /// A table from [`Autotune`](crate::Autotune) or `einfold tune`. What it lacks comes from the built-in costs.
    ///
    /// # Errors
    /// If it has nothing for einfold's CPU kernels, or a stamp that is not accepted. The error names the field.
    #[cfg_attr(not(feature = "tune"), allow(rustdoc::broken_intra_doc_links))]
    pub fn new(table: &Table, accept: Accept) -> Result<Self, Error> {
        let (found, mut loaded) = (accepted_sections(table, accept)?, Loaded::default());
        for (&name, section) in found.iter().filter(|it| it.0.starts_with(STEP)) {
            let mut rows = sections::rows(section)?;
            sort_by_float(&mut rows, |row| row.seconds);
            loaded.steps.insert(name.into(), rows);
        }
        loaded.timings = found.get(TIMINGS).filter(|it| *it.stamp() == Self::stamp()).map(|&it| it.clone());
        let model = read_model(|name| found.get(name).map_or(Ok(Vec::new()), |it| sections::rows(it)))?;
        Ok(Self { table: Some(Arc::new(loaded)), ..Self::with_model(model) })
    }

    /// The table in a file, if it was measured on this kind of processor with these kernels.
    ///
    /// # Errors
    /// As for [`new`](Self::new), and if the file cannot be read or is damaged.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::new(&Table::open(path)?, Accept::Same)
    }

    /// Makes it the process's tuning.
    ///
    /// # Errors
    /// If the process has one already, as it does after its first einsum or plan.
    pub fn install(self) -> Result<(), Error> {
        let cause = "a tuning can be installed only once, and before the first einsum: give this one to a `Context`";
        OF_PROCESS.set(Ok(self)).map_err(|_| Error::Tuning { cause: cause.into() })
    }

    /// What this machine's measurements are stamped with.
    pub fn stamp() -> Stamp {
        Stamp::host(einfold_cpu::VERSION).with("isa", einfold_cpu::Isa::best())
    }

    pub(crate) fn of_process() -> Result<&'static Self, Error> {
        OF_PROCESS.get_or_init(Self::of_environment).as_ref().map_err(Error::clone)
    }

    fn of_environment() -> Result<Self, Error> {
        let set = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let Some(path) = set(TABLE) else { return Ok(Self::built_in()) };
        let accept = match set(ACCEPT) {
            None => Accept::Same,
            Some(value) if value == "other-hardware" => Accept::OtherHardware,
            Some(value) if value == "any" => Accept::Any,
            Some(value) => {
                return Err(Error::Tuning { cause: format!("{ACCEPT} is {value:?}, not `other-hardware` or `any`") });
            }
        };
        let tuning = Table::open(path).map_err(Error::from).and_then(|table| Self::new(&table, accept));
        tuning.map_err(|error| Error::Tuning { cause: format!("{TABLE}: {error}") })
    }

    pub(crate) fn with_model(model: CostModel) -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(2);
        Self { model, table: None, serial: SERIAL.fetch_add(1, Ordering::Relaxed) }
    }

    pub(crate) fn serial(&self) -> u64 {
        self.serial
    }

    /// The seconds of each kind of work.
    pub(crate) fn costs(&self) -> &Costs {
        &self.model.costs
    }

    pub(crate) fn seconds_per_thread(&self) -> f64 {
        self.model.seconds_per_thread
    }

    /// The fastest strategy that was timed on exactly this step and so many threads. One that cannot run it is skipped.
    pub(crate) fn timed(&self, step: &Step, threads: usize) -> Option<Strategy> {
        let steps = self.table.as_ref().map(|it| &it.steps).filter(|it| !it.is_empty())?;
        let rows = steps.get(&sections::section_of(step))?.iter().filter(|row| row.sizes == [threads]);
        let fastest = rows.filter_map(|row| Strategy::named(&row.solution)).find(|it| it.applies(step))?;
        Some(Strategy { threads, ..fastest })
    }

    #[cfg(feature = "tune")]
    pub(crate) fn model(&self) -> &CostModel {
        &self.model
    }

    /// The table's timings of generated steps, if they are this machine's.
    #[cfg(feature = "tune")]
    pub(crate) fn timings(&self) -> Result<Vec<Measurement>, Error> {
        self.table.as_ref().and_then(|it| it.timings.as_ref()).map_or(Ok(Vec::new()), sections::rows)
    }
}

/// The CPU's sections whose stamps are accepted, by name. One table may serve several machines, which need not all have
/// tuned the same things, so it is refused only if there is none.
fn accepted_sections(table: &Table, accept: Accept) -> Result<FxHashMap<&str, &Section>, Error> {
    let names = table.sections().iter().map(Section::problem);
    let (stamp, mut accepted) = (Tuning::stamp(), FxHashMap::default());
    let mut refusal = Error::Tuning { cause: "the table has no section for einfold's CPU kernels".into() };
    for name in names.filter(|name| [COSTS, TIMINGS, SHARING, WORK].contains(name) || name.starts_with(STEP)) {
        match table.section(name, &stamp, accept) {
            Err(error @ dispatch::Error::Foreign { .. }) => refusal = error.into(),
            section => _ = accepted.insert(name, section?),
        }
    }
    if accepted.is_empty() { Err(refusal) } else { Ok(accepted) }
}

/// The stored model if it is of this version, and otherwise one that is fitted to the table's timings.
fn read_model(rows: impl Fn(&str) -> Result<Vec<Measurement>, Error>) -> Result<CostModel, Error> {
    if let Some(stored) = sections::read_costs(&rows(COSTS)?)? {
        return Ok(stored);
    }
    let (mut model, steps) = (CostModel::built_in(), sections::read_timings(&rows(TIMINGS)?));
    let work = sections::read_work(&rows(WORK)?);
    if !steps.is_empty() {
        model.costs = model::fit_by_step(&steps)?;
    } else if !work.is_empty() {
        model.costs = model::fit(&work)?;
    }
    let seconds_per_thread = model::seconds_per_thread(&sections::read_sharing(&rows(SHARING)?));
    Ok(CostModel { seconds_per_thread: seconds_per_thread.unwrap_or(model.seconds_per_thread), ..model })
}

impl fmt::Debug for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tuning = f.debug_struct("Tuning");
        tuning.field("tuned_steps", &self.table.as_ref().map_or(0, |it| it.steps.len()));
        tuning.field("seconds_per_thread", &self.seconds_per_thread()).finish_non_exhaustive()
    }
}
