//! Rewriting a graph so that the nodes around a large intermediate run in loops over chunks of its axes.

use std::ops::Range;

use einfold_ir::{Expression, Fold, Graph, Home, Label, Labels, Loop, Node, NodeKind, Over, Purpose, Write};
use einfold_planner::sort::sort_by_key;
use smallvec::SmallVec;

use super::dependencies::{Dependencies, dependencies};

/// A track runs through every intermediate that is at most so many times smaller than the one that it starts from.
const SMALLER: usize = 8;

/// The nodes between two loops, among which are all users of one intermediate: the *seed*.
pub(super) struct Region<'a> {
    graph: &'a Graph,
    seed: usize,
    /// Their positions in the graph. All other positions here count from the first of them.
    nodes: Range<usize>,
    dependencies: Vec<Dependencies>,
    /// For each intermediate, each use of it: the node, and the tensor through which it is used.
    uses: Vec<SmallVec<[(usize, usize); 2]>>,
    /// For each intermediate, whether other nodes use it too.
    escapes: Vec<bool>,
}

/// One axis of the seed, followed through the nodes and intermediates around it. Each may have its own name for it.
pub(super) struct Track {
    /// Its name in the seed.
    pub(super) label: Label,
    /// Its name in each node that it reaches.
    in_nodes: Vec<Option<Label>>,
    /// The bytes of the results that sum it.
    pub(super) summed_bytes: usize,
}

/// An axis that is cut. A chunk's index along it is `number / period % count`.
struct Digit<'a> {
    track: &'a Track,
    /// The label that stands for it in the loops.
    chunk: Label,
    period: u64,
    count: u64,
}

impl<'a> Region<'a> {
    /// `None` if a loop uses the seed, or lies between its users.
    pub(super) fn around(graph: &'a Graph, seed: usize) -> Option<Self> {
        let uses_seed = |node: &Node| node.tensors().any(|tensor| graph.owner(tensor) == seed);
        let (first, last) = (graph.nodes.iter().position(uses_seed)?, graph.nodes.iter().rposition(uses_seed)?);
        let start = graph.loops.iter().filter(|it| it.nodes.start <= last).map(|it| it.nodes.end).max().unwrap_or(0);
        let end = graph.loops.iter().map(|it| it.nodes.start).find(|&it| it > last).unwrap_or(graph.nodes.len());
        if start > first {
            return None;
        }
        let (mut uses, mut escapes) = (vec![SmallVec::new(); graph.tensors.len()], vec![false; graph.tensors.len()]);
        for (position, node) in graph.nodes.iter().enumerate() {
            for tensor in node.tensors().filter(|&tensor| graph.is_intermediate(graph.owner(tensor))) {
                match (start..end).contains(&position) {
                    true => uses[graph.owner(tensor)].push((position - start, tensor)),
                    false => escapes[graph.owner(tensor)] = true,
                }
            }
        }
        Some(Self {
            graph,
            seed,
            nodes: start..end,
            dependencies: dependencies(graph, &graph.nodes[start..end]),
            uses,
            escapes,
        })
    }

    fn node(&self, position: usize) -> &'a Node {
        &self.graph.nodes[self.nodes.start + position]
    }

    /// Follows one of the seed's labels. Through a much smaller tensor it reaches no contraction, since those
    /// run best whole.
    pub(super) fn track(&self, label: Label) -> Track {
        self.track_through(label, self.graph.bytes(self.seed) / SMALLER)
    }

    /// The same through every intermediate that has the label, such as the batch of a network. `None` unless that
    /// reaches far more nodes than the `usual` track, and sums no more.
    pub(super) fn far_track(&self, usual: &Track) -> Option<Track> {
        const FAR_MORE: usize = 8;
        let nodes = |track: &Track| track.in_nodes.iter().flatten().count();
        let far = (self.nodes.len() >= nodes(usual) + FAR_MORE).then(|| self.track_through(usual.label, 0))?;
        (nodes(&far) >= nodes(usual) + FAR_MORE && far.summed_bytes == usual.summed_bytes).then_some(far)
    }

    /// An intermediate of `large_bytes` or more counts as large.
    fn track_through(&self, label: Label, large_bytes: usize) -> Track {
        let graph = self.graph;
        let mut track = Track { label, in_nodes: vec![None; self.nodes.len()], summed_bytes: 0 };
        let is_large = |owner: usize| graph.bytes(owner) >= large_bytes;
        // The node that reduces a large tensor to a small one brings each chunk of it into the cache for the others.
        let is_from_large = |owner: usize| self.node(self.uses[owner][0].0).inputs().iter().any(|&it| is_large(it));
        let (mut open, mut reached) = (vec![(self.seed, label)], vec![false; graph.tensors.len()]);
        reached[self.seed] = true;
        while let Some((owner, axis)) = open.pop() {
            for &(position, view) in &self.uses[owner] {
                let (node, name) = (self.node(position), graph.name_in(view, axis));
                if track.in_nodes[position].is_some() || (!is_large(owner) && is_contraction(graph, node)) {
                    continue;
                }
                track.in_nodes[position] = Some(name);
                if !graph.tensors[node.out].has(name) {
                    track.summed_bytes = track.summed_bytes.saturating_add(graph.bytes(node.out));
                }
                for (tensor, owner) in node.tensors().map(|tensor| (tensor, graph.owner(tensor))) {
                    if graph.is_intermediate(owner)
                        && (is_large(owner) || tensor == node.out || is_from_large(owner))
                        && let Some(axis) = axis_of(graph, tensor, name)
                        && !std::mem::replace(&mut reached[owner], true)
                    {
                        open.push((owner, axis));
                    }
                }
            }
        }
        track
    }

    /// The same computation with loops over chunks of `extent` indices of one track, and over single indices of an
    /// `outer` one that no node sums. Nodes that it changes have no estimate. `None` if the seed would still exist whole.
    pub(super) fn cut(&self, inner: &Track, extent: usize, outer: Option<&Track>) -> Option<Graph> {
        let tracks: SmallVec<[_; 2]> = [inner].into_iter().chain(outer).collect();
        let phases = self.phases(&tracks);
        let local = self.local_intermediates(&tracks, &phases);
        local[self.seed].as_ref()?;
        // A loop that keeps nothing in cache is not worth having.
        let useful: SmallVec<[usize; 8]> = local.iter().flatten().map(|it| it.0).collect();

        let mut graph = self.graph.clone();
        let count = graph.extents[inner.label].div_ceil(extent) as u64;
        let repeats = outer.map_or(1, |it| graph.extents[it.label]);
        let digits = tracks.iter().zip([(extent, 1, count), (1, count, repeats as u64)]);
        let digits: SmallVec<[_; 2]> = digits
            .map(|(track, (extent, period, count))| Digit { track, chunk: graph.label(extent), period, count })
            .collect();
        for (owner, (_, axes)) in local.iter().enumerate().filter_map(|(owner, it)| Some((owner, it.as_ref()?))) {
            let renamed = |label| axes.iter().position(|&axis| axis == label).map_or(label, |it| digits[it].chunk);
            graph.tensors[owner].home = Home::Workspace { aliases: Vec::new() };
            graph.lay_out(owner, &self.graph.tensors[owner].labels().map(renamed).collect::<Labels>());
        }

        // Each node with its phase, and whether it is in that phase's loop.
        let mut nodes = Vec::with_capacity(phases.len() + 1);
        for (position, &[phase, written]) in phases.iter().enumerate() {
            let mut node = self.node(position).clone();
            if !useful.contains(&phase) {
                // Run whole, a sum writes its output in its own phase, so that must not have to wait for a later one.
                if written > phase && self.dependencies[position].iter().any(|it| phases[it.on][1] > phase) {
                    return None;
                }
                nodes.push((phase, false, node));
                continue;
            }
            let gather = (written > phase).then(|| sum_in_parts(&mut graph, &mut node, count as usize));
            let mut view = |tensor| self.chunk_of(&mut graph, tensor, position, &digits, &local);
            node.inputs_mut().iter_mut().for_each(|input| *input = view(*input));
            node.out =
                if gather.is_some() { self.part_of(&mut graph, node.out, position, &digits) } else { view(node.out) };
            node.seconds = 0.0;
            nodes.push((phase, true, node));
            nodes.extend(gather.map(|gather| (written, false, gather)));
        }
        sort_by_key(&mut nodes, |it| it.0 as u128);

        let over = Over::Chunks { whole: inner.label, chunk: digits[0].chunk, repeats };
        let (added, mut position) = (nodes.len() - self.nodes.len(), self.nodes.start);
        for later in graph.loops.iter_mut().filter(|it| it.nodes.start >= self.nodes.end) {
            later.nodes = later.nodes.start + added..later.nodes.end + added;
        }
        for phase in nodes.chunk_by(|x, y| x.0 == y.0) {
            graph.loops.extend(phase[0].1.then(|| Loop { nodes: position..position + phase.len(), over }));
            position += phase.len();
        }
        sort_by_key(&mut graph.loops, |it| it.nodes.start as u128);
        graph.nodes.splice(self.nodes.clone(), nodes.into_iter().map(|it| it.2));
        Some(graph)
    }

    /// For each node, the earliest phase in which it can run, and the phase in which its output is written. Odd phases
    /// are loops, and hold the nodes that all tracks reach. Two nodes share a loop only if each chunk of the later one
    /// needs just the same chunk of the earlier one. A node that sums the first track has its output written after its loop.
    fn phases(&self, tracks: &[&Track]) -> Vec<[usize; 2]> {
        let graph = self.graph;
        let mut phases: Vec<[usize; 2]> = Vec::with_capacity(self.nodes.len());
        for (position, dependencies) in self.dependencies.iter().enumerate() {
            let out = self.node(position).out;
            let keeps = |track: &&Track| track.in_nodes[position].is_some_and(|name| graph.tensors[out].has(name));
            // A diagonal can give two tracks one name, and then only some pairs of their chunks have any of it.
            let is_apart = |track: &&Track| keeps(track) && track.in_nodes[position] != tracks[0].in_nodes[position];
            let in_loop = tracks[0].in_nodes[position].is_some() && tracks[1..].iter().all(is_apart);
            let sums = in_loop && !keeps(&tracks[0]);
            let mut earliest = [0; 2];
            for dependency in dependencies {
                let [earlier, later] = dependency.tensors;
                let phase = phases[dependency.on][usize::from(earlier == self.node(dependency.on).out)];
                let is_same_chunk = |track: &&Track| {
                    let stride = |position: usize, tensor: usize| {
                        let name = track.in_nodes[position]?;
                        axis_of(graph, tensor, name).map(|_| graph.tensors[tensor].stride(name))
                    };
                    stride(position, later).is_some_and(|it| Some(it) == stride(dependency.on, earlier))
                };
                let slot = &mut earliest[usize::from(sums && later == out)];
                *slot = (*slot).max(phase + usize::from(phase % 2 == 1 && !tracks.iter().all(is_same_chunk)));
            }
            let phase = if in_loop { earliest[0] | 1 } else { earliest[0].next_multiple_of(2) };
            phases.push([phase, if sums { earliest[1].max(phase).next_multiple_of(2) } else { phase }]);
        }
        phases
    }

    /// For each intermediate that one loop alone uses, a chunk at a time: that loop's phase, and its own label on each
    /// track. It then never exists whole.
    fn local_intermediates(&self, tracks: &[&Track], phases: &[[usize; 2]]) -> Vec<Option<(usize, Labels)>> {
        let of_use = |&(position, view): &(usize, usize)| {
            let axes = tracks.iter().map(|track| axis_of(self.graph, view, track.in_nodes[position]?));
            Some((phases[position][0], axes.collect::<Option<Labels>>()?)).filter(|it| it.0 % 2 == 1)
        };
        let of_owner = |(uses, &escapes): (&SmallVec<[_; 2]>, &bool)| {
            let first = of_use(uses.first().filter(|_| !escapes)?)?;
            uses.iter().all(|it| of_use(it).as_ref() == Some(&first)).then_some(first)
        };
        self.uses.iter().zip(&self.escapes).map(of_owner).collect()
    }

    /// Adds a view of one chunk of a node's tensor.
    fn chunk_of(
        &self,
        graph: &mut Graph,
        tensor: usize,
        position: usize,
        digits: &[Digit<'_>],
        local: &[Option<(usize, Labels)>],
    ) -> usize {
        let (owner, rename) = (self.graph.owner(tensor), |name| renamed(name, position, digits));
        if self.graph.tensors[tensor].labels().all(|name| rename(name) == name) {
            return tensor;
        }
        let view = if self.graph.is_intermediate(owner) {
            // The owner may have its chunk's labels already, so the names are looked up in the graph before the cut.
            let alias = graph.alias(owner, |label| rename(self.graph.name_in(tensor, label)));
            graph.tensors[alias].storage = self.graph.tensors[tensor].storage;
            alias
        } else {
            graph.renamed(tensor, rename)
        };
        for digit in digits.iter().filter(|_| local[owner].is_none()) {
            graph.tensors[view].move_along(digit.chunk, graph.extents[digit.chunk], digit.period, digit.count);
        }
        view
    }

    /// Adds a view of one chunk's part, among the `parts` of a node's sum. Their slowest axis counts the chunks.
    fn part_of(&self, graph: &mut Graph, parts: usize, position: usize, digits: &[Digit<'_>]) -> usize {
        let (all, one) = (graph.extents.len() - 1, graph.label(1));
        let part = graph.alias(parts, |name| if name == all { one } else { renamed(name, position, digits) });
        for (digit, label) in digits.iter().zip([one, digits[digits.len() - 1].chunk]) {
            graph.tensors[part].move_along(label, 1, digit.period, digit.count);
        }
        part
    }
}

fn is_contraction(graph: &Graph, node: &Node) -> bool {
    let is_summed = |label| !graph.tensors[node.out].has(label);
    matches!(node.kind, NodeKind::Product([a, _]) if graph.tensors[a].labels().any(is_summed))
}

/// What a node's label is called in a loop.
fn renamed(name: Label, position: usize, digits: &[Digit<'_>]) -> Label {
    digits.iter().find(|it| it.track.in_nodes[position] == Some(name)).map_or(name, |it| it.chunk)
}

/// The label of a tensor's owner that the tensor has this name for, if there is exactly one.
fn axis_of(graph: &Graph, tensor: usize, name: Label) -> Option<Label> {
    let mut axes = graph.tensors[graph.owner(tensor)].labels().filter(|&label| graph.name_in(tensor, label) == name);
    axes.next().filter(|_| axes.next().is_none())
}

/// Makes a node overwrite a new intermediate with `count` parts, and returns the node that folds those into its former
/// output. The order of the additions then does not depend on which thread runs which chunk.
fn sum_in_parts(graph: &mut Graph, node: &mut Node, count: usize) -> Node {
    let all = graph.label(count);
    let order: Labels = graph.tensors[node.out].labels().chain([all]).collect();
    let parts = graph.intermediate(&order).expect("the parts are smaller than an intermediate that exists");
    let kind = match node.kind {
        NodeKind::Elementwise { fold: fold @ Fold::Max, .. } => {
            NodeKind::Elementwise { expression: Expression::product(1).into(), inputs: vec![parts], fold }
        }
        _ => NodeKind::Sum(parts),
    };
    let gather = Node::new(kind, node.out, node.write, Purpose::Gather);
    (node.out, node.write) = (parts, Write::Overwrite);
    gather
}
