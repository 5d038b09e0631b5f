//! Finding the program for a call: in a few slots of its call site or plan, and then in one bounded store.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock, PoisonError, RwLock};

use crate::element::Sealed;
use crate::lower::{Layout, Program};
use crate::operand::{Operand, Visitor};

/// A key is a row of these: for each tensor its rank and type, and then each axis's extent and stride.
pub(crate) type Word = [isize; 2];

#[inline]
fn header<O: Operand + ?Sized>(tensor: &O) -> Word {
    [tensor.rank() as isize, O::Element::SCALAR as isize]
}

#[inline]
fn axis<O: Operand + ?Sized>(tensor: &O, axis: usize) -> Word {
    let (extent, stride) = tensor.axis(axis);
    [extent as isize, stride]
}

/// Hands over the words of the tensors that it is shown.
pub(crate) struct Spell<'a>(pub(crate) &'a mut dyn FnMut(Word));

impl Visitor for Spell<'_> {
    fn operand<O: Operand + ?Sized>(&mut self, tensor: &O) {
        self.0(header(tensor));
        (0..tensor.rank()).for_each(|index| self.0(axis(tensor, index)));
    }
}

/// Compares the tensors that it is shown with a key. It holds what is left of the key, until a difference.
pub(crate) struct Compare<'a>(pub(crate) Option<&'a [Word]>);

impl Visitor for Compare<'_> {
    #[inline]
    fn operand<O: Operand + ?Sized>(&mut self, tensor: &O) {
        self.0 = self.0.and_then(|key| {
            let (first, rest) = key.split_first()?;
            let (axes, rest) = rest.split_at_checked(tensor.rank())?;
            let same = |x: Word, y: &Word| x[0] == y[0] && x[1] == y[1];
            let equal = same(header(tensor), first) && axes.iter().enumerate().all(|(i, it)| same(axis(tensor, i), it));
            equal.then_some(rest)
        });
    }
}

/// The tensors that a key describes.
pub(crate) fn layouts(mut key: &[Word]) -> Vec<Layout> {
    let mut layouts = Vec::new();
    while let Some((&[rank, _], rest)) = key.split_first() {
        let axes;
        (axes, key) = rest.split_at(rank as usize);
        let (shape, strides) = axes.iter().map(|&[extent, stride]| (extent as usize, stride)).unzip();
        layouts.push(Layout { shape, strides });
    }
    layouts
}

/// All that a program depends on, other than its equation and its tensors.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Options {
    /// Whether the last tensor of the key is the output, rather than the result being new.
    pub(crate) has_output: bool,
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
    pub(crate) key: Vec<Word>,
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

    /// Roughly, its memory in units of one kernel's.
    fn weight(&self) -> usize {
        1 + self.program.whole.len() + self.program.chunks.as_ref().map_or(0, |chunks| 2 * chunks.ops.len())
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
    young_weight: usize,
}

/// The kernels in one generation.
const GENERATION: usize = 4096;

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
    if store.young_weight >= GENERATION {
        *store = Store { old: std::mem::take(&mut store.young), ..Store::default() };
    }
    store.young_weight += entry.weight();
    store.young.insert(hash, Arc::clone(entry));
}
