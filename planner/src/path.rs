//! The order of pairwise steps, and the choice of how to search for it.

use crate::count::Cost;
use crate::{MAX_EXACT_OPERANDS, Network, exact, greedy};

/// The greedy search runs once for each of these rewards for consuming large tensors. No one of them suits all networks.
const REWARDS: [f64; 4] = [1.0, 0.0, 0.5, 4.0];

/// An order of pairwise steps. Operands are `0..n`, and step `i` makes tensor `n + i`.
#[derive(Clone, Debug)]
pub struct Path {
    steps: Vec<[usize; 2]>,
    products: Option<u128>,
    exact: bool,
}

impl Path {
    /// The path with the fewest products up to [`MAX_EXACT_OPERANDS`] operands, and a greedy one beyond.
    pub fn search(network: &Network) -> Self {
        let exact = network.operands() <= MAX_EXACT_OPERANDS;
        let rewards = if exact { &REWARDS[..1] } else { &REWARDS };
        let (cost, steps) = cheapest(network, rewards.iter().map(|&reward| greedy::search(network, reward)));
        let better = if exact { exact::search(network, cost.products) } else { None };
        match better {
            Some(steps) => Self::new(network, network.cost(&steps), steps),
            None => Self::new(network, cost, depth_first(&steps)),
        }
    }

    /// The cheapest of the `candidates` that [`undominated_trees`](crate::undominated_trees) gave for the network's
    /// equation. It searches if there are none, or if the network broadcasts, which they do not allow for.
    pub fn choose(network: &Network, candidates: &[&[[usize; 2]]]) -> Self {
        if candidates.is_empty() || network.broadcasts() {
            return Self::search(network);
        }
        let (cost, steps) = cheapest(network, candidates.iter().map(|steps| steps.to_vec()));
        Self::new(network, cost, steps)
    }

    fn new(network: &Network, cost: Cost, steps: Vec<[usize; 2]>) -> Self {
        let products = if network.is_empty() { Some(0) } else { cost.products.get() };
        let exact = network.operands() <= MAX_EXACT_OPERANDS;
        Self { products: products.filter(|_| !steps.is_empty()), steps, exact }
    }

    /// The pair of tensors that each step joins. One operand has no steps.
    pub fn steps(&self) -> &[[usize; 2]] {
        &self.steps
    }

    /// The scalar products of all steps: 0 if an extent is zero, and `None` for one operand or past `u128`.
    pub fn products(&self) -> Option<u128> {
        self.products
    }

    /// Whether no path has fewer products.
    pub fn is_exact(&self) -> bool {
        self.exact
    }
}

fn cheapest(network: &Network, paths: impl Iterator<Item = Vec<[usize; 2]>>) -> (Cost, Vec<[usize; 2]>) {
    paths.map(|steps| (network.cost(&steps), steps)).min_by_key(|&(cost, _)| cost).expect("there is a path")
}

/// The same tree, finishing each larger subtree before its sibling begins, so that few intermediates wait at once.
fn depth_first(steps: &[[usize; 2]]) -> Vec<[usize; 2]> {
    let operands = steps.len() + 1;
    let mut weights = vec![0; operands];
    for &[left, right] in steps {
        weights.push(weights[left] + weights[right] + 1);
    }
    // A step's new position is its subtree's last, and a parent comes after its children.
    let mut numbers: Vec<_> = (0..weights.len()).collect();
    let mut ordered = steps.to_vec();
    for (step, &pair) in steps.iter().enumerate().rev() {
        let [heavy, light] = if weights[pair[0]] < weights[pair[1]] { [pair[1], pair[0]] } else { pair };
        let number = numbers[operands + step];
        for (child, later) in [(light, 0), (heavy, weights[light])] {
            if child >= operands {
                numbers[child] = number - 1 - later;
            }
        }
        ordered[number - operands] = pair.map(|tensor| numbers[tensor]);
    }
    ordered
}
