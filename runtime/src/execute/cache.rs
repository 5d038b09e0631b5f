//! Where programs are kept: in a few slots of their call site or plan, and then in one bounded store.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock, PoisonError, RwLock};

use einfold_cpu::Scalar;

use crate::lower::{Layout, Program, Storage};
use crate::operand::{Operand, Visitor};

/// A tensor's storage and axes, without its type.
pub(crate) type Describe<'a> = dyn FnMut(Storage, &mut dyn Iterator<Item = (usize, isize)>) + 'a;

/// Describes the tensors that it is shown.
pub(crate) struct Describing<'a, 'b>(pub(crate) &'a mut Describe<'b>);

impl Visitor for Describing<'_, '_> {
    fn operand<O: Operand + ?Sized>(&mut self, tensor: &O) {
        self.0(Storage::of(tensor), &mut tensor.axes());
    }
}

/// Compares the tensors that it is shown with a key.
pub(crate) struct Comparing<'a> {
    pub(crate) key: std::slice::Iter<'a, Layout>,
    /// Zero while all is equal. Gathering bits takes less time than a branch for each number.
    pub(crate) difference: usize,
}

impl Visitor for Comparing<'_> {
    #[inline(always)]
    fn operand<O: Operand + ?Sized>(&mut self, tensor: &O) {
        let axes = tensor.axes();
        let Some(layout) = self.key.next().filter(|layout| layout.axes.len() == axes.len()) else {
            self.difference = 1;
            return;
        };
        self.difference |= usize::from(layout.storage != Storage::of(tensor));
        for ((extent, stride), expected) in axes.zip(&layout.axes) {
            self.difference |= (extent ^ expected.0) | (stride ^ expected.1).cast_unsigned();
        }
    }
}

/// All that a program depends on, other than its equation, its tensors and the thread count.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Options {
    pub(crate) compute: Scalar,
    /// The type of a new result. Without one, the last tensor of the key is the output.
    pub(crate) new_result: Option<Scalar>,
    pub(crate) strict: bool,
    /// Whether `alpha` or `beta` has an imaginary part.
    pub(crate) complex_factors: bool,
    /// Whether the exponent is carried apart.
    pub(crate) scaled: bool,
    /// The serial number of a context's tuning, or 0.
    pub(crate) tuning: u64,
    /// The serial number of a GPU's kernels, or 0 for the CPU.
    #[cfg(feature = "cuda")]
    pub(crate) gpu: u64,
}

/// Whose equation a program runs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Owner<Text> {
    /// The address of a call site.
    Site(usize),
    /// The serial number of a plan.
    Plan(u64),
    Text(Text),
}

pub(crate) struct Entry {
    pub(crate) owner: Owner<Box<str>>,
    pub(crate) options: Options,
    pub(crate) key: Vec<Layout>,
    pub(crate) program: Program,
}

impl Entry {
    pub(crate) fn is_for(&self, owner: Owner<&str>) -> bool {
        match (&self.owner, owner) {
            (Owner::Site(x), Owner::Site(y)) => *x == y,
            (Owner::Plan(x), Owner::Plan(y)) => *x == y,
            (Owner::Text(x), Owner::Text(y)) => **x == *y,
            _ => false,
        }
    }

    /// Roughly, its memory.
    fn bytes(&self) -> usize {
        let key = self.key.iter().map(|it| size_of_val(it) + size_of_val(&it.axes[..]));
        let text = if let Owner::Text(text) = &self.owner { text.len() } else { 0 };
        size_of::<Self>() + key.sum::<usize>() + text + self.program.own_bytes
    }
}

/// The first programs of a call site or plan, which are found without a lock.
#[derive(Clone, Default)]
pub(crate) struct Slots([OnceLock<Arc<Entry>>; 4]);

impl Slots {
    pub(crate) const fn new() -> Self {
        Self([const { OnceLock::new() }; 4])
    }

    #[inline]
    pub(crate) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter().map_while(|slot| slot.get().map(|entry| &**entry))
    }

    /// Whether a slot now holds the entry, or one just like it that another thread made meanwhile.
    pub(crate) fn offer(&self, entry: &Arc<Entry>) -> bool {
        self.0.iter().any(|slot| {
            let held = slot.get_or_init(|| Arc::clone(entry));
            (held.options, &held.key, held.program.threads) == (entry.options, &entry.key, entry.program.threads)
        })
    }
}

/// Programs by the hash of what they are for. When the young generation is full, the old one is dropped.
#[derive(Default)]
struct Store {
    young: HashMap<u64, Arc<Entry>>,
    old: HashMap<u64, Arc<Entry>>,
    young_bytes: usize,
}

const GENERATION_BYTES: usize = 16 << 20;

static STORE: LazyLock<RwLock<Store>> = LazyLock::new(RwLock::default);

/// The stored entry with this hash. It may be for something else.
pub(crate) fn fetch(hash: u64) -> Option<Arc<Entry>> {
    let store = STORE.read().unwrap_or_else(PoisonError::into_inner);
    if let Some(entry) = store.young.get(&hash) {
        return Some(Arc::clone(entry));
    }
    let entry = Arc::clone(store.old.get(&hash)?);
    drop(store);
    keep(hash, &entry);
    Some(entry)
}

pub(crate) fn keep(hash: u64, entry: &Arc<Entry>) {
    let mut store = STORE.write().unwrap_or_else(PoisonError::into_inner);
    if store.young_bytes >= GENERATION_BYTES {
        *store = Store { old: std::mem::take(&mut store.young), ..Store::default() };
    }
    store.young_bytes += entry.bytes();
    store.young.insert(hash, Arc::clone(entry));
}
