//! Choosing the intermediates' layouts, which decide what the steps on either side have to pack.

use einfold_planner::Label;

use super::chooser::Chooser;
use super::graph::{Graph, Node};

/// Up to this many nodes, every layout is searched for. Beyond, only those whose steps repay the search.
const FEW_NODES: usize = 8;

/// Roughly what the search for one layout costs.
const SEARCH_CYCLES: f64 = 200_000.0;

/// Lays out every intermediate, and returns the estimated cycles of all nodes.
pub(super) fn arrange(graph: &mut Graph, chooser: &mut Chooser) -> f64 {
    let mut cycles = descend(graph, chooser, None);
    // Lanes along a batch label only pay if all intermediates change together, which the descent would not find.
    if let Some(label) = widest_batch(graph) {
        let mut other = graph.clone();
        let other_cycles = descend(&mut other, chooser, Some(label));
        if other_cycles < cycles {
            (*graph, cycles) = (other, other_cycles);
        }
    }
    cycles
}

/// Starts each intermediate as its step would like it, but for `fastest`, and then improves one at a time.
fn descend(graph: &mut Graph, chooser: &mut Chooser, fastest: Option<Label>) -> f64 {
    let makers = graph.nodes.len() - 1;
    for index in 0..makers {
        let node = graph.nodes[index];
        let mut order = natural_orders(graph, &node).swap_remove(0);
        order.sort_by_key(|&label| Some(label) != fastest);
        graph.lay_out(node.out, &order);
    }
    // Backwards, because the output's layout is the one that is fixed.
    for index in (0..makers).rev() {
        let maker = graph.nodes[index];
        let reader = graph.nodes[graph.tensors[maker.out].reader];
        let mut cycles = |graph: &Graph| chooser.cycles(graph, &maker) + chooser.cycles(graph, &reader);
        let mut best = (cycles(graph), graph.tensors[maker.out].labels().collect::<Vec<_>>());
        if best.1.len() < 2 || (graph.nodes.len() > FEW_NODES && best.0 < SEARCH_CYCLES) {
            continue;
        }
        for order in orders(graph, &maker, &reader) {
            graph.lay_out(maker.out, &order);
            let found = cycles(graph);
            if found < best.0 {
                best = (found, order);
            }
        }
        graph.lay_out(maker.out, &best.1);
    }
    graph.nodes.iter().map(|node| chooser.cycles(graph, node)).sum()
}

/// The layouts that a node writes most easily: one input's own labels, then the other's, then the shared ones.
/// The likelier comes first.
fn natural_orders(graph: &Graph, node: &Node) -> Vec<Vec<Label>> {
    let out = &graph.tensors[node.out];
    let order = |first: usize, second: usize| {
        let (first, second) = (&graph.tensors[first], &graph.tensors[second]);
        let own = first.labels().filter(|&label| !second.has(label));
        let other = second.labels().filter(|&label| !first.has(label));
        let shared = first.labels().filter(|&label| second.has(label));
        own.chain(other).chain(shared).filter(|&label| out.has(label)).collect::<Vec<_>>()
    };
    let Some(a) = node.a else { return vec![order(node.b, node.b)] };
    let contiguous_own = |input: usize, other: usize| {
        let own = graph.tensors[input].labels().take_while(|&label| !graph.tensors[other].has(label));
        own.map(|label| graph.extents[label]).product::<usize>()
    };
    let mut orders = vec![order(node.b, a), order(a, node.b)];
    if contiguous_own(a, node.b) > contiguous_own(node.b, a) {
        orders.reverse();
    }
    orders
}

/// The layouts worth trying for what `maker` writes and `reader` reads.
fn orders(graph: &Graph, maker: &Node, reader: &Node) -> Vec<Vec<Label>> {
    let naturals = natural_orders(graph, maker);
    let result = &graph.tensors[reader.out];
    let partner = reader.inputs().find(|&input| input != maker.out).map_or(result, |input| &graph.tensors[input]);
    let position = |labels: &mut dyn Iterator<Item = Label>, label| labels.take_while(|&other| other != label).count();
    let sorted = |natural: &Vec<Label>, key: &dyn Fn(Label) -> usize| {
        let mut order = natural.clone();
        order.sort_by_key(|&label| key(label));
        order
    };
    let in_result = |label| position(&mut result.labels(), label);
    let summed_first = |label| if result.has(label) { usize::MAX } else { position(&mut partner.labels(), label) };
    let mut orders = naturals.clone();
    orders.push(sorted(&naturals[0], &in_result));
    orders.extend(naturals.iter().map(|natural| sorted(natural, &summed_first)));
    orders.extend(
        maker.inputs().map(|input| sorted(&naturals[0], &|label| position(&mut graph.tensors[input].labels(), label))),
    );
    orders.sort_unstable();
    orders.dedup();
    orders
}

/// The longest label that some node has in all three of its tensors, if an intermediate is among them.
fn widest_batch(graph: &Graph) -> Option<Label> {
    let batches = graph.nodes.iter().filter(|_| graph.nodes.len() > 1).flat_map(|node| {
        let shared =
            move |&label: &Label| node.a.is_some() && node.inputs().all(|input| graph.tensors[input].has(label));
        graph.tensors[node.out].labels().filter(shared)
    });
    batches.max_by_key(|&label| graph.extents[label])
}
