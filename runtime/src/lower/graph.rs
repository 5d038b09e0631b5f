//! The tensors of a contraction and the steps between them, while layouts and chunks are still being chosen.

use einfold_cpu::{Axis, Scalar, Step};
use einfold_planner::{Label, Network, Path};

use super::{Layout, Place, Target, Work, too_large};
use crate::Error;

/// More than any machine has, and few enough that byte counts can be added without overflow.
const MAX_ELEMENTS: usize = if usize::BITS < 64 { usize::MAX >> 5 } else { 1 << (usize::BITS - 10) };

/// The product of some extents.
pub(super) fn elements(what: &'static str, extents: impl Iterator<Item = usize> + Clone) -> Result<usize, Error> {
    let product = extents.clone().try_fold(1, usize::checked_mul).filter(|&product| product <= MAX_ELEMENTS);
    product.ok_or_else(|| too_large(what, extents.collect()))
}

#[derive(Clone)]
pub(super) struct Tensor {
    /// `None` for an intermediate.
    pub(super) place: Option<Place>,
    /// Each label whose extent is not 1, with its stride in elements. The fastest is first.
    pub(super) strides: Vec<(Label, isize)>,
    /// The node that reads it.
    pub(super) reader: usize,
}

impl Tensor {
    /// One of the caller's. The strides of a repeated label add up, which takes its diagonal.
    fn given(place: Place, labels: &[Label], layout: &Layout) -> Self {
        let mut strides: Vec<(Label, isize)> = Vec::new();
        for ((&label, &stride), _) in labels.iter().zip(&layout.strides).zip(&layout.shape).filter(|&(_, &extent)| extent != 1) {
            match strides.iter_mut().find(|(other, _)| *other == label) {
                Some((_, sum)) => *sum += stride,
                None => strides.push((label, stride)),
            }
        }
        strides.sort_by_key(|&(_, stride)| stride.unsigned_abs().wrapping_sub(1));
        Self { place: Some(place), strides, reader: 0 }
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
    pub(super) scalar: Scalar,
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
        let mut graph = Self { scalar: target.scalar, extents: network.extents().to_vec(), tensors, nodes: Vec::new() };
        if network.is_empty() {
            graph.tensors = vec![Tensor { place: Some(Place::Zero), strides: Vec::new(), reader: 0 }];
            graph.push(None, 0, &[], Work::Clear)?;
        } else if path.steps().is_empty() {
            graph.push(None, 0, &[], Work::Reduce(0))?;
        } else {
            graph.follow(network, path)?;
        }
        let output = graph.tensors.len() - 1;
        graph.tensors[output] = Tensor::given(Place::Output, network.output(), target.output);
        Ok(graph)
    }

    fn follow(&mut self, network: &Network, path: &Path) -> Result<(), Error> {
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
        elements("an intermediate", labels.iter().map(|&label| self.extents[label]))?;
        let node = Node { a, b, out: self.tensors.len(), work };
        node.inputs().for_each(|input| self.tensors[input].reader = self.nodes.len());
        self.tensors.push(Tensor { place: None, strides: labels.iter().map(|&label| (label, 0)).collect(), reader: 0 });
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
        self.intermediates().for_each(|tensor| graph.lay_out(tensor, &self.tensors[tensor].labels().collect::<Vec<_>>()));
        graph
    }

    /// The bytes of a tensor's distinct labels.
    pub(super) fn bytes(&self, tensor: usize) -> usize {
        self.tensors[tensor].labels().map(|label| self.extents[label]).fold(self.scalar.size(), usize::saturating_mul)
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
        let labels = self.tensors[node.b].labels().chain(a_only).chain(self.tensors[node.out].labels().filter(in_neither));
        let axes = labels.map(|label| Axis {
            extent: self.extents[label],
            strides: tensors.map(|tensor| tensor.map_or(0, |tensor| tensor.stride(label))),
        });
        if node.a.is_some() { Step::product(self.scalar, axes) } else { Step::sum(self.scalar, axes) }
    }
}
