//! Transposing the inputs that an element-wise fold reads many times, such as the points of `(a[i,d] - b[j,d])²`.
//!
//! Points lie with their few coordinates side by side, but vectors should run along the points. The fold over the
//! coordinates is then a loop around whole vectors.

use einfold_ir::{Backend, Graph, Home, Labels, Node, NodeKind, Write};

/// A copy is made only if the fold reads each of its elements so many times, and has so many terms.
const LEAST_READS: f64 = 16.0;
const LEAST_TERMS: f64 = 1e5;

/// Along a folded axis of more bytes, vectors are as fast.
const SHORT_BYTES: usize = 256;

/// Puts a copy before each such fold, for each input that the caller has laid out so. [`arrange`](super::arrange())
/// then chooses the copy's layout.
pub(super) fn copy_points(graph: &mut Graph, backend: &impl Backend) {
    let is_long = |node: &Node| graph.elementwise(node).is_some_and(|step| step.terms() >= LEAST_TERMS);
    if !graph.loops.is_empty() || !graph.nodes.iter().any(is_long) || backend.chunk_bytes().is_none() {
        return;
    }
    for mut node in std::mem::take(&mut graph.nodes) {
        let terms = graph.elementwise(&node).map_or(0.0, |step| step.terms());
        for slot in 0..if terms < LEAST_TERMS { 0 } else { node.inputs().len() } {
            let (input, out) = (node.inputs()[slot], &graph.tensors[node.out]);
            let (tensor, elements) =
                (&graph.tensors[input], |it: &Labels| it.iter().map(|&it| graph.extents[it] as f64).product::<f64>());
            let (kept, folded): (Labels, Labels) = tensor.labels().partition(|&label| out.has(label));
            let has_points = matches!(tensor.home, Home::Given { .. })
                && tensor.labels().next().is_some_and(|fastest| !out.has(fastest))
                && elements(&folded) <= (SHORT_BYTES / graph.compute.size()) as f64
                && elements(&kept) > elements(&folded);
            if has_points
                && LEAST_READS * elements(&kept) * elements(&folded) <= terms
                && let Ok(copy) = graph.intermediate(&[&kept[..], &folded].concat())
            {
                graph.nodes.push(Node::new(NodeKind::Sum(input), copy, Write::Overwrite, node.purpose));
                node.inputs_mut()[slot] = copy;
            }
        }
        graph.nodes.push(node);
    }
}
