//! The tensors of a contraction and the steps between them, while layouts and chunks are still being chosen.

use einfold_cpu::{Axis, Scalar, Step, Types};
use einfold_planner::{Label, Network, Path};

use super::layout::check_size;
use super::{Layout, Place, Storage, Target, Work};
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
}

impl Tensor {
    /// One of the caller's. The strides of a repeated label add up, which takes its diagonal.
    fn given(place: Place, labels: &[Label], layout: &Layout) -> Self {
        let mut strides: Vec<(Label, isize)> = Vec::new();
        for (&label, &(_, stride)) in labels.iter().zip(&layout.axes).filter(|&(_, &(extent, _))| extent != 1) {
            match strides.iter_mut().find(|(other, _)| *other == label) {
                Some((_, sum)) => *sum += stride,
                None => strides.push((label, stride)),
            }
        }
        strides.sort_by_key(|&(_, stride)| stride.unsigned_abs().wrapping_sub(1));
        Self { place: Some(place), storage: layout.storage, strides, reader: 0 }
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
    pub(super) work: Work,
}

impl Node {
    pub(super) fn inputs(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        self.a.into_iter().chain([self.b])
    }
}

#[derive(Clone)]
pub(super) struct Graph {
    compute: Scalar,
    complex_factors: bool,
    pub(super) extents: Vec<usize>,
    pub(super) tensors: Vec<Tensor>,
    /// In the order in which they run. The last writes the output.
    pub(super) nodes: Vec<Node>,
}

impl Graph {
    /// The intermediates begin in no particular layout.
    pub(super) fn new(network: &Network, path: &Path, target: &Target<'_>) -> Result<Self, Error> {
        let operand = |(index, layout)| Tensor::given(Place::Operand(index), network.axes(index), layout);
        let tensors = target.operands.iter().enumerate().map(operand).collect();
        let mut graph = Self {
            compute: target.compute,
            complex_factors: target.complex_factors,
            extents: network.extents().to_vec(),
            tensors,
            nodes: Vec::new(),
        };
        if network.is_empty() {
            graph.tensors = vec![Tensor {
                place: Some(Place::Zero),
                storage: Storage::plain(target.compute),
                strides: Vec::new(),
                reader: 0,
            }];
            graph.push(None, 0, &[], Work::Clear)?;
        } else {
            // Only a broadcast view can be this large.
            target.operands.iter().try_for_each(|it| check_size("an operand", it.axes.iter().map(|axis| axis.0)))?;
            graph.follow(network, path)?;
        }
        let output = graph.tensors.len() - 1;
        graph.tensors[output] = Tensor::given(Place::Output, network.output(), target.output);
        Ok(graph)
    }

    fn follow(&mut self, network: &Network, path: &Path) -> Result<(), Error> {
        if path.steps().is_empty() {
            self.push(None, 0, &[], Work::Reduce(0))?;
        }
        let mut results = Vec::with_capacity(path.steps().len());
        for (index, step) in network.steps(path.steps()).enumerate() {
            let [a, b] = step.operands.map(|number| match number.checked_sub(network.operands()) {
                Some(step) => Ok(results[step]),
                None if self.tensors[number].strides.len() == network.term(number).len() => Ok(number),
                None => self.push(None, number, network.term(number), Work::Reduce(number)),
            });
            results.push(self.push(Some(a?), b?, &step.labels, Work::Step(index))?);
        }
        Ok(())
    }

    /// Adds a node, and returns its result.
    fn push(&mut self, a: Option<usize>, b: usize, labels: &[Label], work: Work) -> Result<usize, Error> {
        check_size("an intermediate", labels.iter().map(|&label| self.extents[label]))?;
        let node = Node { a, b, out: self.tensors.len(), work };
        node.inputs().for_each(|input| self.tensors[input].reader = self.nodes.len());
        self.tensors.push(Tensor {
            place: None,
            storage: Storage::plain(self.compute),
            strides: labels.iter().map(|&label| (label, 0)).collect(),
            reader: 0,
        });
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
