//! One intermediate that takes the tensors in one at a time, moving across the network.

use std::collections::BinaryHeap;

use super::hypergraph::{BIT, Hypergraph};
use crate::effort::Effort;
use crate::random::Random;
use crate::sort::sort_by_float;

/// The steps that take the tensors in the given order.
pub(crate) fn in_order(order: &[usize]) -> Vec<[usize; 2]> {
    let results = std::iter::once(order[0]).chain(order.len()..);
    results.zip(&order[1..]).map(|(result, &tensor)| [result, tensor]).collect()
}

/// Starts at one end of the network, and always takes the tensor that adds least to the intermediate. If the sweep is
/// `pulled`, it also prefers the tensors that come early along a random axis through the network.
pub(super) fn search(graph: &Hypergraph, pulled: bool, effort: &mut Effort, random: &mut Random) -> Vec<[usize; 2]> {
    let middle = random.below(graph.outside());
    let far = farthest(&distances(graph, middle));
    let mut heights = distances(graph, far);
    let mut pull = 0.0;
    if pulled {
        let other = if random.coin() { farthest(&heights) } else { middle };
        heights.iter_mut().zip(distances(graph, other)).for_each(|(height, other)| *height -= other);
        let rounds = random.log_uniform(4.0, 128.0) as usize;
        (0..rounds).for_each(|_| smooth(graph, &mut heights));
        effort.spend(rounds * graph.pins.total() / 8);
        pull = random.log_uniform(2.0, 200.0) * BIT;
    }
    effort.spend(4 * graph.pins.total() + graph.outside());
    let mut order = random.permutation(graph.outside());
    sort_by_float(&mut order, |&vertex| heights[vertex]);
    let mut delays = vec![0; order.len()];
    order.iter().enumerate().for_each(|(rank, &it)| delays[it] = (pull * rank as f64 / order.len() as f64) as i64);
    in_order(&grow(graph, &order, &delays))
}

/// How many edges lie between `source` and each tensor. Those that cannot be reached are as far as the farthest.
fn distances(graph: &Hypergraph, source: usize) -> Vec<f64> {
    let (mut distances, mut crossed) = (vec![None; graph.outside()], vec![false; graph.weights.len()]);
    let (mut reached, mut next) = (vec![(source, 0.0)], 0);
    distances[source] = Some(0.0);
    while let Some(&(vertex, distance)) = reached.get(next) {
        next += 1;
        for &edge in graph.edges[vertex].iter().filter(|&&edge| !std::mem::replace(&mut crossed[edge], true)) {
            for &other in &graph.pins[edge] {
                if let Some(slot @ None) = distances.get_mut(other) {
                    *slot = Some(distance + 1.0);
                    reached.push((other, distance + 1.0));
                }
            }
        }
    }
    distances.into_iter().map(|distance| distance.unwrap_or(reached[next - 1].1)).collect()
}

fn farthest(distances: &[f64]) -> usize {
    (0..distances.len()).max_by(|&a, &b| distances[a].total_cmp(&distances[b])).expect("there is a tensor")
}

/// Moves each height to the mean of its edges'. Repeated, this tends to the network's longest axis.
fn smooth(graph: &Hypergraph, heights: &mut [f64]) {
    let mean = |pins: &[usize]| {
        let pins = pins.strip_suffix(&[graph.outside()]).unwrap_or(pins);
        pins.iter().map(|&pin| heights[pin]).sum::<f64>() / pins.len() as f64
    };
    let means: Vec<_> = graph.pins.iter().map(mean).collect();
    for (height, edges) in heights.iter_mut().zip(graph.edges.iter()) {
        let add = |(sum, total), &edge: &usize| {
            let weight = graph.weights[edge] as f64;
            (sum + weight * means[edge], total + weight)
        };
        let (sum, total) = edges.iter().fold((*height, 1.0), add);
        *height = sum / total;
    }
}

/// The order in which the intermediate takes the tensors. Each connected part begins with the first of its tensors in
/// `seeds`, and a tensor's delay is added to what it costs to take it.
fn grow(graph: &Hypergraph, seeds: &[usize], delays: &[i64]) -> Vec<usize> {
    let weight = |edges: &[usize]| edges.iter().map(|&edge| graph.weights[edge]).sum::<i64>();
    let mut gains: Vec<_> = graph.edges.iter().zip(delays).map(|(edges, delay)| -weight(edges) - delay).collect();
    let mut missing: Vec<_> = graph.pins.iter().map(<[usize]>::len).collect();
    let (mut taken, mut order) = (vec![false; seeds.len()], Vec::with_capacity(seeds.len()));
    // Between equal gains the latest goes first, which finishes one row of a lattice before the next.
    let (mut queue, mut clock) = (BinaryHeap::new(), 0_usize);
    for &seed in seeds {
        queue.push((0, 0, seed));
        while let Some((_, _, vertex)) = queue.pop() {
            if std::mem::replace(&mut taken[vertex], true) {
                continue;
            }
            order.push(vertex);
            for &edge in &graph.edges[vertex] {
                missing[edge] -= 1;
                // Once an edge is open, its other pins no longer add it. The last of them closes it.
                let changes = i64::from(missing[edge] + 1 == graph.pins[edge].len()) + i64::from(missing[edge] == 1);
                let pins = if changes > 0 { &graph.pins[edge] } else { &[] };
                for &pin in pins.iter().filter(|&&pin| taken.get(pin) == Some(&false)) {
                    gains[pin] += changes * graph.weights[edge];
                    clock += 1;
                    queue.push((gains[pin], clock, pin));
                }
            }
        }
    }
    order
}
