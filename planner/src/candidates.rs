//! The trees that can be best when the equation is known but not all of its extents.
//!
//! A tree's cost is a polynomial in the unknown extents. A tree is needless if another's is no larger, term by term.

use crate::count::Count;
use crate::{Equation, Label, Network, Path};

/// The most operands whose trees are listed when an extent is unknown.
pub const MAX_CANDIDATE_OPERANDS: usize = 5;

/// Every path that cannot be proved needless, given the `declared` extent of each label and no broadcasting.
///
/// With all extents declared this is one path. It is empty where the choice has to wait for the shapes: with `...`,
/// or with an unknown extent and more than [`MAX_CANDIDATE_OPERANDS`] operands.
///
/// ```
/// # use einfold_planner::undominated_trees;
/// let chain = "ab,bc,cd->ad".parse()?;
/// assert_eq!(undominated_trees(&chain, &[None; 4]).len(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn undominated_trees(equation: &Equation, declared: &[Option<usize>]) -> Vec<Vec<[usize; 2]>> {
    if equation.has_ellipsis() {
        return Vec::new();
    }
    // Any extent above 1 keeps an unknown label in the network.
    let network = equation.bind_extents(|label| declared[label].unwrap_or(2));
    if declared.iter().all(Option::is_some) {
        return vec![Path::search(&network).steps().to_vec()];
    }
    if network.operands() > MAX_CANDIDATE_OPERANDS {
        return Vec::new();
    }
    let mut kept: Vec<Tree> = Vec::new();
    for (path, _) in trees((1 << network.operands()) - 1, network.operands()) {
        let tree = Tree::new(path, &network, declared);
        if !kept.iter().any(|other| other.dominates(&tree)) {
            kept.retain(|other| !tree.dominates(other));
            kept.push(tree);
        }
    }
    kept.into_iter().map(|tree| tree.path).collect()
}

/// Every binary tree over the operands in `set`, as steps whose results are numbered from `first`, with its root.
fn trees(set: usize, first: usize) -> Vec<(Vec<[usize; 2]>, usize)> {
    if set.is_power_of_two() {
        return vec![(Vec::new(), set.ilog2() as usize)];
    }
    let mut all = Vec::new();
    for part in (1..1 << set.ilog2()).rev().filter(|part| part & !set == 0) {
        for (left, left_root) in trees(part, first) {
            for (right, right_root) in trees(set ^ part, first + left.len()) {
                let path = [&left[..], &right, &[[left_root, right_root]]].concat();
                let root = first + path.len() - 1;
                all.push((path, root));
            }
        }
    }
    all
}

/// A known factor times the extents of some unknown labels.
struct Monomial {
    factor: Count,
    unknowns: Vec<Label>,
}

impl Monomial {
    fn new(mut labels: Vec<Label>, declared: &[Option<usize>]) -> Self {
        labels.sort_unstable();
        labels.dedup();
        let factor = labels.iter().filter_map(|&label| declared[label]).map(Count::factor).product();
        labels.retain(|&label| declared[label].is_none());
        Self { factor, unknowns: labels }
    }

    fn at_most(&self, other: &Self) -> bool {
        self.factor <= other.factor && self.unknowns.iter().all(|label| other.unknowns.contains(label))
    }
}

struct Tree {
    path: Vec<[usize; 2]>,
    products: Vec<Monomial>,
    written: Vec<Monomial>,
}

impl Tree {
    fn new(path: Vec<[usize; 2]>, network: &Network, declared: &[Option<usize>]) -> Self {
        let mut terms = network.terms.clone();
        let (mut products, mut written) = (Vec::new(), Vec::new());
        for step in network.steps(&path) {
            products.push(Monomial::new(step.operands.map(|tensor| &terms[tensor][..]).concat(), declared));
            written.push(Monomial::new(step.labels.clone(), declared));
            terms.push(step.labels);
        }
        Self { path, products, written }
    }

    /// Whether `other` is never needed. With the same products, it still is if it may write less.
    fn dominates(&self, other: &Self) -> bool {
        at_most(&self.products, &other.products, 0)
            && (!at_most(&other.products, &self.products, 0) || at_most(&self.written, &other.written, 0))
    }
}

/// Whether each term of `small` has a term of `large` to itself that is no smaller. `taken` marks those given away.
fn at_most(small: &[Monomial], large: &[Monomial], taken: usize) -> bool {
    let Some((first, rest)) = small.split_first() else { return true };
    (0..large.len()).any(|i| taken >> i & 1 == 0 && first.at_most(&large[i]) && at_most(rest, large, taken | 1 << i))
}
