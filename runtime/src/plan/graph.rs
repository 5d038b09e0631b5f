//! An einsum's path as a graph.

use einfold_ir::{Graph, Label, Labels, Layout, Loop, Node, NodeKind, Over, Purpose, Scalar, TooLarge, Write};
use einfold_planner::sort::sort_by_key;
use einfold_planner::{Network, Path};
use smallvec::SmallVec;

use crate::Error;
use crate::execute::{Exponent, Options, scaled};

/// The sliced labels as the digits of a slice's number, slowest first: the output's in its order, and then the rest.
pub(super) fn slice_order(network: &Network, path: &Path) -> Vec<Label> {
    let mut labels = path.sliced().to_vec();
    sort_by_key(&mut labels, |&label| network.output().iter().take_while(|&&other| other != label).count() as u128);
    labels
}

/// Puts the nodes whose results vary from slice to slice in a loop, after the others, which then run once.
pub(super) fn loop_over_slices(graph: &mut Graph, varies: &[bool], slices: Over) {
    sort_by_key(&mut graph.nodes, |node| varies[node.out].into());
    let nodes = graph.nodes.partition_point(|node| !varies[node.out])..graph.nodes.len();
    graph.loops.push(Loop { nodes, over: slices });
}

/// The graph that follows a path. The output is the call's last tensor, and is written by its first update.
pub(super) fn of_path(
    network: &Network,
    path: &Path,
    operands: &[Layout],
    output: &Layout,
    options: Options,
) -> Result<Graph, Error> {
    let digits = slice_order(network, path);
    let mut builder = Builder::new(network, path, &digits, options);
    builder.graph.declare_output(output);
    if builder.is_scaled {
        // The result's exponents, before they become one.
        let parts = builder.graph.outputs[0].elements * (1 + usize::from(options.compute.part().is_some()));
        builder.graph.declare_output(&Layout::row_major("the result", Scalar::F64, &[parts])?);
    }
    if network.is_empty() {
        builder.clear(operands.len(), output);
        return Ok(builder.graph);
    }
    builder.add_operands(operands)?;
    let out = builder.given(operands.len(), network.output(), output);

    let of_output = path.sliced().iter().filter(|label| network.output().contains(label));
    let blocks: u64 = of_output.map(|&label| network.extents()[label] as u64).product();
    let terms = path.slices() / blocks;
    // With several terms in a block, or an exponent apart, the path ends in an intermediate that one more node copies.
    let gathers = terms > 1 || builder.is_scaled;
    let result = builder.follow((!gathers).then_some(out))?;
    let nodes = &mut builder.graph.nodes;
    if terms > 1 && !builder.is_scaled {
        nodes.last_mut().expect("a path has a node").write = Write::SliceTerm;
    }
    nodes.extend(gathers.then(|| Node::new(NodeKind::Sum(result), out, Write::Factors(0), Purpose::Gather)));
    if path.slices() > 1 {
        let (varies, mut graph) = (builder.varies(), builder.graph);
        loop_over_slices(&mut graph, &varies, Over::Slices { blocks, terms });
        return Ok(graph);
    }
    Ok(builder.graph)
}

/// Makes the graph of one slice of a network.
pub(super) struct Builder<'a> {
    pub(super) graph: Graph,
    network: &'a Network,
    path: &'a Path,
    /// The sliced labels as the digits of a slice's number, slowest first.
    digits: &'a [Label],
    /// The tensors that have lost a sliced label.
    sliced: Vec<usize>,
    pub(super) is_scaled: bool,
    /// Whether the operands hold logarithms. The only node that reads one is then a copy, which stands for `exp`.
    pub(super) has_logarithms: bool,
}

/// The first operand's tensor. The others follow it.
pub(super) const FIRST_OPERAND: usize = Graph::ZERO + 1;

impl<'a> Builder<'a> {
    pub(super) fn new(network: &'a Network, path: &'a Path, digits: &'a [Label], options: Options) -> Self {
        let mut graph = Graph::new(options.compute, network.extents());
        graph.semiring = options.semiring;
        graph.complex_factors = options.complex_factors;
        graph.margins = scaled::margins(options.compute, options.exponent);
        graph.nodes.reserve(path.steps().len() + 1);
        let (is_scaled, has_logarithms) =
            (options.exponent != Exponent::None, options.exponent == Exponent::OfLogarithms);
        Self { graph, network, path, digits, sliced: Vec::new(), is_scaled, has_logarithms }
    }

    /// Adds the operands, which come before any other tensor.
    pub(super) fn add_operands(&mut self, operands: &[Layout]) -> Result<(), TooLarge> {
        for (number, layout) in operands.iter().enumerate() {
            // Only a broadcast view can be this large.
            TooLarge::check("an operand", layout.axes.iter().map(|axis| axis.0))?;
            self.given(number, self.network.axes(number), layout);
        }
        Ok(())
    }

    /// Adds one slice of one of the caller's tensors.
    pub(super) fn given(&mut self, number: usize, labels: &[Label], layout: &Layout) -> usize {
        let tensor = self.graph.given(number, labels, layout);
        self.slice(tensor);
        tensor
    }

    /// Replaces a tensor's sliced labels by moves.
    pub(super) fn slice(&mut self, number: usize) {
        let (tensor, mut period) = (&mut self.graph.tensors[number], 1);
        for &label in self.digits.iter().rev() {
            let count = self.network.extents()[label] as u64;
            tensor.move_along(label, 1, period, count);
            self.sliced.extend(tensor.has(label).then_some(number));
            tensor.strides.retain(|(other, _)| *other != label);
            period *= count;
        }
    }

    /// A view of all of one of the caller's tensors, with labels of its own.
    pub(super) fn whole(&mut self, number: usize, layout: &Layout) -> usize {
        let labels: Labels = layout.axes.iter().map(|&(extent, _)| self.graph.label(extent)).collect();
        self.graph.given(number, &labels, layout)
    }

    /// Adds a node that applies the first update's `beta` to one of the caller's tensors, if that has any elements.
    pub(super) fn clear(&mut self, number: usize, layout: &Layout) {
        let clear = Node::new(NodeKind::Sum(Graph::ZERO), self.whole(number, layout), Write::Beta(0), Purpose::Clear);
        self.graph.nodes.extend(layout.axes.iter().all(|axis| axis.0 > 0).then_some(clear));
    }

    /// For each tensor, whether it differs from slice to slice.
    pub(super) fn varies(&self) -> Vec<bool> {
        let mut varies = vec![false; self.graph.tensors.len()];
        self.sliced.iter().for_each(|&tensor| varies[tensor] = true);
        for node in &self.graph.nodes {
            varies[node.out] |= node.inputs().iter().any(|&input| varies[input]);
        }
        varies
    }

    /// Adds the path's nodes, and returns the tensor that the last one writes: `out`, or else a new intermediate.
    pub(super) fn follow(&mut self, out: Option<usize>) -> Result<usize, TooLarge> {
        let (network, steps) = (self.network, self.path.steps());
        if steps.is_empty() {
            let operand = self.values(0)?;
            return self.push(NodeKind::Sum(operand), network.output(), out, Purpose::Reduce(0));
        }
        let mut results = SmallVec::<[usize; 8]>::new();
        for (index, step) in network.steps(steps).enumerate() {
            // The product of two operands could leave the range, so the smaller is first brought near 1, in a copy.
            let copied = (self.is_scaled
                && !self.has_logarithms
                && step.operands.iter().all(|&number| number < network.operands()))
            .then(|| step.operands.into_iter().min_by_key(|number| self.graph.bytes(FIRST_OPERAND + number)));
            let [a, b] = step.operands.map(|number| match number.checked_sub(network.operands()) {
                Some(step) => Ok(results[step]),
                None => self.operand(number, copied.flatten() == Some(number)),
            });
            let out = out.filter(|_| index + 1 == steps.len());
            results.push(self.push(NodeKind::Product([a?, b?]), &step.labels, out, Purpose::Step(index))?);
        }
        Ok(results[steps.len() - 1])
    }

    /// The tensor that holds an operand's values.
    fn values(&mut self, number: usize) -> Result<usize, TooLarge> {
        let operand = FIRST_OPERAND + number;
        if !self.has_logarithms {
            return Ok(operand);
        }
        let labels: Labels = self.graph.tensors[operand].labels().collect();
        self.push(NodeKind::Sum(operand), &labels, None, Purpose::Reduce(number))
    }

    /// An operand as its step takes it: summed over the labels that nothing else has.
    fn operand(&mut self, number: usize, copied: bool) -> Result<usize, TooLarge> {
        let (tensor, term) = (self.values(number)?, self.network.term(number));
        if !copied && self.graph.tensors[tensor].labels().all(|label| term.contains(&label)) {
            return Ok(tensor);
        }
        self.push(NodeKind::Sum(tensor), term, None, Purpose::Reduce(number))
    }

    /// Adds a node that writes `out`, or else a new intermediate with those of the labels that are not sliced.
    pub(super) fn push(
        &mut self,
        kind: NodeKind,
        labels: &[Label],
        out: Option<usize>,
        purpose: Purpose,
    ) -> Result<usize, TooLarge> {
        let (out, write) = match out {
            Some(out) => (out, Write::Factors(0)),
            None => {
                let unsliced: Labels = labels.iter().copied().filter(|it| !self.path.sliced().contains(it)).collect();
                (self.graph.intermediate(&unsliced)?, Write::Overwrite)
            }
        };
        self.graph.nodes.push(Node::new(kind, out, write, purpose));
        Ok(out)
    }
}
