//! Peaks, slices and memory limits, against a plain simulation of a run.

use einfold_planner::{Objective, Path, PathError, Search};
use proptest::prelude::*;

use crate::case::{Case, Labels, cases, numbers, seeded};

impl Case {
    /// Runs a path on paper, and returns its products, its peak, and how many of its first steps no slice changes.
    fn simulate(&self, path: &Path) -> (u128, u128, usize) {
        let names = self.equation().names().to_vec();
        let sliced: Labels = path.sliced().iter().map(|&label| names[label].parse().unwrap()).collect();
        let (slices, mut slice) = (self.products(&sliced), self.clone());
        sliced.iter().for_each(|&label| slice.extents[label] = 1);
        let given: Vec<Labels> = self.inputs.iter().map(|term| term.iter().copied().collect()).collect();
        let mut varies: Vec<_> = given.iter().map(|it| self.products(it) != slice.products(it)).collect();
        let mut tensors: Vec<_> = self.start().into_iter().map(Some).collect();
        let (mut held, mut products, mut peak) = (vec![0; given.len()], 0, 0);
        for (step, &pair) in path.steps().iter().enumerate() {
            let inputs = pair.map(|tensor| tensors[tensor].take().unwrap());
            for (&operand, labels) in pair.iter().zip(&inputs).filter(|it| *it.0 < given.len()) {
                let sums = slice.products(labels) < slice.products(&given[operand]);
                held[operand] = if sums { slice.products(labels) } else { 0 };
            }
            let (joined, repeats) = (&inputs[0] | &inputs[1], varies[pair[0]] || varies[pair[1]]);
            products += slice.products(&joined) * if repeats { slices } else { 1 };
            let result = self.needed(joined, &tensors.iter().flatten().collect::<Vec<_>>());
            held.push(if step + 1 < path.steps().len() { slice.products(&result) } else { 0 });
            peak = peak.max(held.iter().sum());
            pair.into_iter().filter(|&it| it < given.len() || varies[it] == repeats).for_each(|it| held[it] = 0);
            tensors.push(Some(result));
            varies.push(repeats);
        }
        assert!(varies[given.len()..].is_sorted());
        (products, peak, varies[given.len()..].iter().filter(|&&it| !it).count())
    }
}

fn stated(path: &Path) -> (u128, u128, usize) {
    (path.products().unwrap(), path.peak_elements().unwrap(), path.shared_steps())
}

fn any_steps(operands: usize, seed: u64) -> Vec<[usize; 2]> {
    let (mut free, mut numbers) = ((0..operands).collect::<Vec<_>>(), numbers(seed));
    let step = |result| {
        let pair = [(); 2].map(|()| free.swap_remove(numbers.next().unwrap() % free.len()));
        free.push(result);
        pair
    };
    (operands..2 * operands - 1).map(step).collect()
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn any_steps_and_slices_are_counted_as_they_run(case in cases(2..=12, 10), seed: u64, picks: [bool; 10]) {
        let network = case.network();
        let sliced: Vec<_> = (0..network.extents().len()).filter(|&label| picks[label] && label % 2 == 0).collect();
        let steps = any_steps(network.operands(), seed);
        let path = Path::from_steps(&network, &steps, &sliced).unwrap();
        prop_assert_eq!(stated(&path), case.simulate(&path));
        prop_assert_eq!(path.overhead(), path.products().unwrap() as f64 / case.recount(&steps) as f64);
        prop_assert_eq!(Path::from_steps(&network, path.steps(), path.sliced()), Ok(path));
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn a_limit_is_met_or_the_refusal_names_one_that_is(case in cases(3..=24, 14), share in 2..200_u128) {
        let network = case.network();
        let bytes = 8 * case.path().peak_elements().unwrap() / share;
        let search = |bytes| Search::new().max_overhead(20.0).memory_limit(bytes, 8).run(&network);
        let bytes = search(bytes).map_or_else(|error| error.needed_bytes.unwrap(), |_| bytes);
        let path = search(bytes).unwrap();
        prop_assert_eq!(stated(&path), case.simulate(&path));
        prop_assert!(8 * stated(&path).1 <= bytes && path.products() <= case.path().products().map(|it| 20 * it));
    }
}

#[test]
fn the_subtree_that_needs_more_memory_runs_first() {
    // The first two make 50 elements. The others make 100, and of those 10.
    let inputs = vec![vec![0, 1], vec![1, 2], vec![3, 4], vec![4, 5], vec![5, 3, 2]];
    let case = Case { inputs, output: vec![0], extents: vec![5, 2, 10, 10, 2, 10] };
    let path = Path::from_steps(&case.network(), &[[0, 1], [2, 3], [6, 4], [5, 7]], &[]).unwrap();
    assert_eq!((path.steps(), path.peak_elements()), (&[[2, 3], [5, 4], [0, 1], [7, 6]][..], Some(110)));
}

#[test]
fn steps_and_labels_that_do_not_fit_are_named() {
    let network = Case::chain(&[0, 1 << 32, 1 << 32, 2]).network();
    let error = |steps: &[[usize; 2]], sliced: &[usize]| Path::from_steps(&network, steps, sliced).unwrap_err();
    assert_eq!(error(&[[0, 1]], &[]).to_string(), "the number of steps is 1, but 3 operands take 2");
    assert_eq!(error(&[[0, 3], [1, 2]], &[]), PathError::UnknownTensor { step: 0, tensor: 3, tensors: 3 });
    assert_eq!(error(&[[0, 1], [3, 1]], &[]), PathError::ReusedTensor { step: 1, tensor: 1 });
    assert_eq!(error(&[[2, 2], [0, 1]], &[]), PathError::ReusedTensor { step: 0, tensor: 2 });
    let steps = [[0, 1], [3, 2]];
    assert_eq!(error(&steps, &[4]), PathError::UnknownLabel { label: 4, labels: 4 });
    assert_eq!(error(&steps, &[3, 1, 3]), PathError::RepeatedLabel { label: 3 });
    assert_eq!(error(&steps, &[0]), PathError::EmptyLabel { label: 0 });
    assert_eq!(error(&steps, &[1, 2]), PathError::TooManySlices);
}

/// An amplitude of a circuit on a square of qubits, with a layer of two-qubit gates in each of four directions in turn.
fn circuit(side: usize, layers: usize) -> Case {
    let mut wires: Vec<_> = (0..side * side).collect();
    let (mut inputs, mut labels) = (wires.iter().map(|&wire| vec![wire]).collect::<Vec<_>>(), wires.len());
    for (layer, qubit) in (0..layers).flat_map(|layer| (0..side * side).map(move |qubit| (layer, qubit))) {
        let (row, column) = (qubit / side, qubit % side);
        let (other, place) = if layer % 4 < 2 { (qubit + 1, column) } else { (qubit + side, row) };
        if place + 1 < side && (row + column + layer) % 2 == 0 {
            inputs.push(vec![labels, labels + 1, wires[qubit], wires[other]]);
            (wires[qubit], wires[other], labels) = (labels, labels + 1, labels + 2);
        }
    }
    inputs.extend(wires.iter().map(|&wire| vec![wire]));
    Case { inputs, output: vec![], extents: vec![2; labels] }
}

#[test]
fn a_circuit_fits_a_sixteenth_of_its_peak_for_less_than_twice_the_products() {
    let case = circuit(5, 14);
    let (products, peak, _) = stated(&case.path());
    let path = Search::new().memory_limit(peak / 16, 1).run(&case.network()).unwrap();
    let sliced = case.simulate(&path);
    assert!(sliced.0 < 2 * products && sliced.1 <= peak / 16 && sliced.2 > 0, "{sliced:?} of {products}, {peak}");
}

#[test]
fn a_given_path_keeps_its_tree_and_its_slices_when_it_is_fitted() {
    let case = Case::grid(6, 6, 3);
    let (network, whole) = (case.network(), case.path());
    let given = Path::from_steps(&network, whole.steps(), &[0]).unwrap();
    let limit = given.peak_elements().unwrap() / 3;
    let path = Search::new().memory_limit(limit, 1).fit(&network, &given).unwrap();
    assert!(path.sliced().contains(&0) && case.simulate(&path).1 <= limit);
    assert_eq!(case.recount(path.steps()), case.recount(given.steps()));
}

#[test]
fn a_path_that_fits_is_left_whole() {
    let case = Case::grid(3, 3, 4);
    let search = Search::new().memory_limit(case.path().peak_elements().unwrap(), 1);
    assert_eq!(search.run(&case.network()), Ok(case.path()));
}

#[test]
fn an_absurd_overhead_is_refused_with_the_memory_that_is_needed() {
    let network = Case::grid(60, 60, 2).network();
    let search = Search::new().objective(Objective::Time).time(std::time::Duration::from_millis(100));
    let error = search.memory_limit(1 << 30, 8).run(&network).unwrap_err();
    assert!(error.needed_bytes > Some(8 << 50) && error.needed_bytes <= error.unsliced_bytes);
    let start = "no path was found that fits in 1073741824 bytes with at most 1000 times the products";
    assert!(
        error.to_string().starts_with(&format!("{start}: the intermediates need {} ", error.needed_bytes.unwrap()))
    );
}
