//! The order of pairwise steps, the labels that are sliced, and what they cost.

use std::borrow::Cow;

use crate::charge::Charge;
use crate::count::Count;
use crate::exact::MAX_EXACT_OPERANDS;
use crate::schedule::Schedule;
use crate::{Label, Network, PathError, Search};

/// An order of pairwise steps, with the labels to slice. Operands are `0..n`, and step `i` makes tensor `n + i`.
///
/// A slice fixes one value of each sliced label. The slices' results are added, or for a label of the output put side
/// by side.
#[derive(Clone, Debug, PartialEq)]
pub struct Path {
    steps: Vec<[usize; 2]>,
    sliced: Vec<Label>,
    slices: u64,
    shared_steps: usize,
    pub(crate) products: Count,
    /// The elements that all steps of all slices write.
    pub(crate) written: Count,
    pub(crate) peak: Count,
    overhead: f64,
    pub(crate) exact: bool,
}

impl Path {
    /// The path that the default [`Search`] finds. Up to 12 operands, none has fewer products.
    pub fn search(network: &Network) -> Self {
        Search::new().run(network).expect("only a memory limit makes a search fail")
    }

    /// The cheapest of the `candidates` that [`undominated_trees`](crate::undominated_trees) gave for the network's
    /// equation. It searches if there are none, or if the network broadcasts, which they do not allow for.
    pub fn choose(network: &Network, candidates: &[&[[usize; 2]]]) -> Self {
        match candidates.iter().min_by_key(|steps| network.cost(steps)) {
            Some(steps) if !network.broadcasts() => {
                let exact = network.operands() <= MAX_EXACT_OPERANDS;
                Self { exact, ..Self::measure(network, steps.to_vec(), Vec::new(), |schedule| schedule) }
            }
            _ => Self::search(network),
        }
    }

    /// The path with the tree of the given `steps`, and the given `sliced` labels. The steps are put in an order that
    /// keeps the peak low; those of a path that was searched for, or made by this call, are in that order already.
    ///
    /// ```
    /// # use einfold_planner::{Equation, Path};
    /// let network = "ab,bc,cd->ad".parse::<Equation>()?.bind(&[[10, 100], [100, 5], [5, 50]])?;
    /// let by_rows = Path::from_steps(&network, &[[0, 1], [3, 2]], &[0])?;
    /// assert_eq!((by_rows.slices(), by_rows.peak_elements(), by_rows.overhead()), (10, Some(5), 1.0));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Unless the steps join every tensor once, after it is made, and the labels are the network's and distinct.
    pub fn from_steps(network: &Network, steps: &[[usize; 2]], sliced: &[Label]) -> Result<Self, PathError> {
        check_steps(network.operands(), steps)?;
        let mut sliced = sliced.to_vec();
        sliced.sort_unstable();
        check_sliced(network.extents(), &sliced)?;
        Ok(Self::new(network, steps.to_vec(), sliced))
    }

    /// As [`from_steps`](Self::from_steps), for valid steps and sorted labels.
    pub(crate) fn new(network: &Network, steps: Vec<[usize; 2]>, sliced: Vec<Label>) -> Self {
        Self::measure(network, steps, sliced, Schedule::ordered)
    }

    fn measure(network: &Network, steps: Vec<[usize; 2]>, sliced: Vec<Label>, order: fn(Schedule) -> Schedule) -> Self {
        let slices = network.size(&sliced);
        let slice = if sliced.is_empty() { Cow::Borrowed(network) } else { Cow::Owned(network.slice(&sliced)) };
        let reduced = |(term, own): (&Vec<_>, &Vec<_>)| if own.is_empty() { Count::ZERO } else { slice.size(term) };
        let mut sizes: Vec<_> = slice.terms.iter().zip(&slice.own).map(reduced).collect();
        let mut varies = network.varies_in(&slice);
        steps.iter().for_each(|&[left, right]| varies.push(varies[left] || varies[right]));

        let (mut products, mut written) = (Count::ZERO, Count::ZERO);
        for step in slice.steps(&steps) {
            let runs = if varies[sizes.len()] { slices } else { Count::ONE };
            (products, written) = (products + step.cost.products * runs, written + step.cost.written * runs);
            if step.cost.written == Count::OVERFLOW {
                break;
            }
            sizes.push(step.cost.written);
        }
        // Which steps come before an overflow depends on their order, and the order that results must not.
        if sizes.len() + 1 < varies.len() {
            sizes.truncate(network.operands());
        }
        sizes.resize(varies.len(), Count::OVERFLOW);
        sizes[varies.len() - 1] = Count::ZERO;

        let overhead = match products.get() {
            _ if sliced.is_empty() || steps.is_empty() => 1.0,
            Some(products) => products as f64 / network.cost(&steps).products.0 as f64,
            None => f64::INFINITY,
        };
        let schedule = order(Schedule { steps, sizes, varies });
        let (products, peak) =
            if network.is_empty() { (Count::ZERO, Count::ZERO) } else { (products, schedule.peak()) };
        let (slices, shared_steps) = (slices.0 as u64, schedule.shared_steps());
        Self { steps: schedule.steps, sliced, slices, shared_steps, products, written, peak, overhead, exact: false }
    }

    /// Its products, and the charges that grow in proportion to what it does.
    pub(crate) fn charged(&self, charge: Charge) -> Count {
        let runs = self.shared_steps as f64 + (self.steps.len() - self.shared_steps) as f64 * self.slices as f64;
        self.products + Count((charge.element * self.written.0 as f64 + charge.step * runs) as u128)
    }

    /// The pair of tensors that each step joins. One operand has no steps.
    pub fn steps(&self) -> &[[usize; 2]] {
        &self.steps
    }

    /// The sliced labels, sorted. They may be labels of the output.
    pub fn sliced(&self) -> &[Label] {
        &self.sliced
    }

    /// The number of slices: the product of the sliced labels' extents.
    pub fn slices(&self) -> u64 {
        self.slices
    }

    /// How many of the first steps no slice changes, so that they run once. With no sliced label, that is all.
    pub fn shared_steps(&self) -> usize {
        self.shared_steps
    }

    /// The scalar products of the shared steps, and of the others in every slice: 0 if an extent is zero, and `None`
    /// for one operand or past `u128`.
    pub fn products(&self) -> Option<u128> {
        self.products.get().filter(|_| !self.steps.is_empty())
    }

    /// How many times more products there are than the same steps have without slices.
    pub fn overhead(&self) -> f64 {
        self.overhead
    }

    /// The most elements that intermediates hold at once when one slice runs at a time, or `None` past `u128`.
    ///
    /// During a step these are its inputs, its result, the intermediates that wait for a later step, and the results
    /// of shared steps that the slices read. An operand that first sums labels of its own makes an intermediate just
    /// before its step. The operands and the last step's result are the caller's, and do not count.
    pub fn peak_elements(&self) -> Option<u128> {
        self.peak.get()
    }

    /// Whether it is proved that no path has fewer products.
    pub fn is_exact(&self) -> bool {
        self.exact
    }
}

fn check_steps(operands: usize, steps: &[[usize; 2]]) -> Result<(), PathError> {
    if steps.len() != operands - 1 {
        return Err(PathError::StepCount { operands, found: steps.len() });
    }
    let mut joined = vec![false; operands];
    for (step, &pair) in steps.iter().enumerate() {
        for tensor in pair {
            match joined.get_mut(tensor) {
                None => return Err(PathError::UnknownTensor { step, tensor, tensors: operands + step }),
                Some(true) => return Err(PathError::ReusedTensor { step, tensor }),
                Some(joined) => *joined = true,
            }
        }
        joined.push(false);
    }
    Ok(())
}

fn check_sliced(extents: &[usize], sliced: &[Label]) -> Result<(), PathError> {
    if let Some(&[label, _]) = sliced.array_windows().find(|[label, next]| label == next) {
        return Err(PathError::RepeatedLabel { label });
    }
    let times = |slices: u64, &label: &Label| match extents.get(label) {
        None => Err(PathError::UnknownLabel { label, labels: extents.len() }),
        Some(0) => Err(PathError::EmptyLabel { label }),
        Some(&extent) => slices.checked_mul(extent as u64).ok_or(PathError::TooManySlices),
    };
    sliced.iter().try_fold(1, times).map(drop)
}
