//! The tensors of a contraction and the steps between them, while layouts and chunks are still being chosen.

use einfold_cpu::{Axis, Scalar, Step, Types};
use einfold_planner::{Label, Network, Path};

use super::layout::check_size;
use super::{Layout, Move, Place, Purpose, Storage, Target};
use crate::Error;

#[derive(Clone)]
pub(super) struct Tensor {
    /// `None` for an intermediate.
    pub(super) place: Option<Place>,
    pub(super) storage: Storage,
    /// Each label whose extent is not 1, with its stride in elements. The fastest is first.
    pub(super) strides: Vec<(Label, isize)>,
    /// The node that reads it.
    pub(super) reader: usize,
    /// How one of the caller's moves from slice to slice, or from chunk to chunk.
    pub(super) moves: Vec<Move>,
    /// Whether it differs between slices.
    pub(super) varies: bool,
}

impl Tensor {
    /// One of the caller's. The strides of a repeated label add up, which takes its diagonal.
    fn given(place: Place, labels: &[Label], layout: &Layout) -> Self {
        let mut strides: Vec<(Label, isize)> = Vec::new();
        for (&label, &(_, stride)) in labels.iter().zip(&layout.axes).filter(|&(_, &(extent, _))| extent != 1) {
            match strides.iter_mut().find(|(other, _)| *other == label) {
                // Those of an empty tensor may be any numbers.
                Some((_, sum)) => *sum = sum.wrapping_add(stride),
                None => strides.push((label, stride)),
            }
        }
        strides.sort_by_key(|&(_, stride)| stride.unsigned_abs().wrapping_sub(1));
        Self::new(Some(place), layout.storage, strides)
    }

    fn new(place: Option<Place>, storage: Storage, strides: Vec<(Label, isize)>) -> Self {
        Self { place, storage, strides, reader: 0, moves: Vec::new(), varies: false }
    }

    /// Makes its place depend on a digit of a slice's or chunk's number, each unit of which is so much of a label.
    pub(super) fn move_along(&mut self, label: Label, length: usize, period: u64, count: u64) {
        let bytes = self.stride(label) * (length * self.storage.scalar.size()) as isize;
        self.moves.extend((bytes != 0).then_some(Move { period, count, bytes }));
    }

    /// Trades its sliced labels for moves.
    fn sliced(mut self, digits: &[Digit]) -> Self {
        for &Digit { label, period, count } in digits {
            self.move_along(label, 1, period, count);
            self.varies |= self.has(label);
            self.strides.retain(|&(other, _)| other != label);
        }
        self
    }

    pub(super) fn labels(&self) -> impl Iterator<Item = Label> + Clone {
        self.strides.iter().map(|&(label, _)| label)
    }

    pub(super) fn has(&self, label: Label) -> bool {
        self.labels().any(|other| other == label)
    }

    pub(super) fn stride(&self, label: Label) -> isize {
        self.strides.iter().find(|&&(other, _)| other == label).map_or(0, |&(_, stride)| stride)
    }
}

/// A product, or with no `a` a sum.
#[derive(Clone, Copy)]
pub(super) struct Node {
    pub(super) a: Option<usize>,
    pub(super) b: usize,
    pub(super) out: usize,
    pub(super) purpose: Purpose,
}

impl Node {
    pub(super) fn inputs(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        self.a.into_iter().chain([self.b])
    }
}

/// A sliced label, as a digit of the slices' numbers.
struct Digit {
    label: Label,
    period: u64,
    count: u64,
}

#[derive(Clone)]
pub(super) struct Graph {
    compute: Scalar,
    complex_factors: bool,
    /// Whether intermediates are kept near 1, with their exponent apart.
    pub(super) scaled: bool,
    /// The parts of the output that its sliced labels tell apart, and how many slices add up to each.
    pub(super) blocks: u64,
    pub(super) terms: u64,
    pub(super) extents: Vec<usize>,
    /// The operands, a single zero, the intermediates and the output. None has a sliced label.
    pub(super) tensors: Vec<Tensor>,
    /// In an order in which they can run. The last writes the output.
    pub(super) nodes: Vec<Node>,
    pub(super) zero: usize,
}

impl Graph {
    /// The intermediates begin with their labels sorted.
    pub(super) fn new(network: &Network, path: &Path, target: &Target<'_>) -> Result<Self, Error> {
        let (mut digits, mut slices, mut blocks) = (Vec::new(), 1, 1);
        for label in slice_order(network, path).into_iter().rev().filter(|_| !network.is_empty()) {
            let count = network.extents()[label] as u64;
            digits.push(Digit { label, period: slices, count });
            slices *= count;
            blocks *= if network.output().contains(&label) { count } else { 1 };
        }
        let given = |place, labels, layout| Tensor::given(place, labels, layout).sliced(&digits);
        let operand = |(index, layout)| given(Place::Operand(index), network.axes(index), layout);
        let zero = Tensor::new(Some(Place::Zero), Storage::plain(target.compute), Vec::new());
        let mut graph = Self {
            compute: target.compute,
            complex_factors: target.complex_factors,
            scaled: target.scaled && !network.is_empty(),
            blocks,
            terms: slices / blocks,
            extents: network.extents().to_vec(),
            tensors: target.operands.iter().enumerate().map(operand).chain([zero]).collect(),
            nodes: Vec::new(),
            zero: network.operands(),
        };
        if network.is_empty() {
            graph.push(None, graph.zero, &[], Purpose::Clear)?;
        } else {
            // Only a broadcast view can be this large.
            target.operands.iter().try_for_each(|it| check_size("an operand", it.axes.iter().map(|axis| axis.0)))?;
            let unsliced = |&label: &Label| network.extents()[label] != 1 && !path.sliced().contains(&label);
            graph.follow(network, path, &|labels| labels.iter().copied().filter(unsliced).collect())?;
        }
        if graph.gathers() {
            graph.push(None, graph.tensors.len() - 1, &[], Purpose::Gather)?;
        }
        let output = graph.tensors.len() - 1;
        graph.tensors[output] = given(Place::Output, network.output(), target.output);
        Ok(graph)
    }

    /// Whether the path's result is summed in the workspace, from where one more node takes it to the output.
    pub(super) fn gathers(&self) -> bool {
        self.terms > 1 || self.scaled
    }

    pub(super) fn slices(&self) -> u64 {
        self.blocks * self.terms
    }

    fn follow(
        &mut self,
        network: &Network,
        path: &Path,
        unsliced: &dyn Fn(&[Label]) -> Vec<Label>,
    ) -> Result<(), Error> {
        if path.steps().is_empty() {
            self.push(None, 0, &unsliced(network.output()), Purpose::Reduce(0))?;
        }
        let mut results = Vec::with_capacity(path.steps().len());
        for (index, step) in network.steps(path.steps()).enumerate() {
            // The product of two operands could overflow, so one of them is scaled first, in a copy.
            let copied = (self.scaled && step.operands.iter().all(|&number| number < network.operands()))
                .then(|| step.operands[usize::from(self.bytes(step.operands[1]) < self.bytes(step.operands[0]))]);
            let [a, b] = step.operands.map(|number| {
                if let Some(step) = number.checked_sub(network.operands()) {
                    return Ok(results[step]);
                }
                let term = unsliced(network.term(number));
                if self.tensors[number].strides.len() == term.len() && copied != Some(number) {
                    return Ok(number);
                }
                self.push(None, number, &term, Purpose::Reduce(number))
            });
            results.push(self.push(Some(a?), b?, &unsliced(&step.labels), Purpose::Step(index))?);
        }
        Ok(())
    }

    /// Adds a node, and returns its result.
    fn push(&mut self, a: Option<usize>, b: usize, labels: &[Label], purpose: Purpose) -> Result<usize, Error> {
        check_size("an intermediate", labels.iter().map(|&label| self.extents[label]))?;
        let node = Node { a, b, out: self.tensors.len(), purpose };
        node.inputs().for_each(|input| self.tensors[input].reader = self.nodes.len());
        let tensor = Tensor::new(None, Storage::plain(self.compute), vec![(0, 0); labels.len()]);
        self.tensors.push(Tensor { varies: node.inputs().any(|input| self.tensors[input].varies), ..tensor });
        self.lay_out(node.out, labels);
        self.nodes.push(node);
        Ok(node.out)
    }

    /// Lays an intermediate out densely, with its labels in this order from the fastest.
    pub(super) fn lay_out(&mut self, tensor: usize, order: &[Label]) {
        let mut stride = 1;
        for (slot, &label) in self.tensors[tensor].strides.iter_mut().zip(order) {
            *slot = (label, stride);
            stride *= self.extents[label] as isize;
        }
    }

    /// The same graph with another extent for a label, and the intermediates in the same orders.
    pub(super) fn with_extent(&self, label: Label, extent: usize) -> Self {
        let mut graph = self.clone();
        graph.extents[label] = extent;
        self.intermediates()
            .for_each(|tensor| graph.lay_out(tensor, &self.tensors[tensor].labels().collect::<Vec<_>>()));
        graph
    }

    /// Makes the node that sums a label write one of `count` parts, each at its own place, and adds a node that sums
    /// these. It returns the tensors of one part and of all. The layouts must have been chosen.
    pub(super) fn sum_in_parts(&mut self, label: Label, count: usize) -> [usize; 2] {
        let reads = |node: &Node| node.inputs().any(|input| self.tensors[input].has(label));
        let position = self.nodes.iter().rposition(reads).expect("an operand has the label");
        let mut order: Vec<_> = self.tensors[self.nodes[position].out].labels().collect();
        let output = self.tensors.pop().expect("there is an output");
        let (part, all) = (self.tensors.len(), self.tensors.len() + 1);
        for (tensor, further) in [(part, None), (all, Some(self.extents.len()))] {
            order.extend(further);
            self.extents.extend(further.map(|_| count));
            self.tensors.push(Tensor::new(None, Storage::plain(self.compute), vec![(0, 0); order.len()]));
            self.lay_out(tensor, &order);
        }
        self.tensors[part].moves = vec![Move { period: 1, count: count as u64, bytes: self.bytes(part) as isize }];
        self.nodes.last_mut().expect("there is a node").out = self.tensors.len();
        self.tensors.push(output);
        let out = std::mem::replace(&mut self.nodes[position].out, part);
        self.nodes.insert(position + 1, Node { a: None, b: all, out, purpose: Purpose::Gather });
        [part, all]
    }

    /// The bytes of a tensor's distinct labels.
    pub(super) fn bytes(&self, tensor: usize) -> usize {
        self.tensors[tensor]
            .labels()
            .map(|label| self.extents[label])
            .fold(self.tensors[tensor].storage.scalar.size(), usize::saturating_mul)
    }

    pub(super) fn intermediates(&self) -> impl Iterator<Item = usize> {
        self.nodes[..self.nodes.len() - 1].iter().map(|node| node.out)
    }

    pub(super) fn output(&self) -> &Tensor {
        &self.tensors[self.tensors.len() - 1]
    }

    /// A node as the kernels see it.
    pub(super) fn step(&self, node: &Node) -> Step {
        let tensors = [node.a, Some(node.b), Some(node.out)].map(|tensor| tensor.map(|tensor| &self.tensors[tensor]));
        let a_only = tensors[0].into_iter().flat_map(Tensor::labels).filter(|&label| !self.tensors[node.b].has(label));
        let in_neither = |&label: &Label| node.inputs().all(|input| !self.tensors[input].has(label));
        let labels =
            self.tensors[node.b].labels().chain(a_only).chain(self.tensors[node.out].labels().filter(in_neither));
        let axes = labels.map(|label| Axis {
            extent: self.extents[label],
            strides: tensors.map(|tensor| tensor.map_or(0, |tensor| tensor.stride(label))),
        });
        let storage = tensors.map(|tensor| tensor.map_or(Storage::plain(self.compute), |tensor| tensor.storage));
        let types = Types {
            compute: self.compute,
            stored: storage.map(|it| it.scalar),
            conjugated: [storage[0].conjugated, storage[1].conjugated],
        };
        let scaled = self.complex_factors && self.tensors[node.out].place.is_some();
        match node.a {
            None => Step::sum(types, axes),
            Some(_) if scaled => Step::product(types, axes),
            Some(_) => real_times_complex(types, axes.clone()).unwrap_or_else(|| Step::product(types, axes)),
        }
    }
}

/// The sliced labels as the digits of a slice's number, slowest first: the output's in its order, and then the rest.
pub(crate) fn slice_order(network: &Network, path: &Path) -> Vec<Label> {
    let mut labels = path.sliced().to_vec();
    labels.sort_by_key(|&label| network.output().iter().take_while(|&&other| other != label).count());
    labels
}

/// A product of a real and a complex tensor as one of reals, with an axis for the two parts. It halves the work.
fn real_times_complex(types: Types, axes: impl Iterator<Item = Axis>) -> Option<Step> {
    let complex = types.stored.map(|scalar| isize::from(scalar.part().is_some()));
    if complex[0] == complex[1] || types.conjugated.contains(&true) {
        return None;
    }
    let types =
        Types { compute: types.compute.part()?, stored: types.stored.map(|it| it.part().unwrap_or(it)), ..types };
    let doubled =
        |axis: Axis| Axis { strides: [0, 1, 2].map(|tensor| axis.strides[tensor] << complex[tensor]), ..axis };
    Some(Step::product(types, axes.map(doubled).chain([Axis { extent: 2, strides: complex }])))
}
