//! Running independent subtrees side by side, where that beats sharing each of their steps between threads.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::graph::{Graph, Node};

/// What it costs to start other threads on some work and to wait for them.
const MEETING_CYCLES: f64 = 3_000.0;

/// The part of a step's time that more threads do not shorten: they fetch what the other cores wrote.
const UNSHARED: f64 = 0.15;

/// A longer step reads from far memory on one thread too.
const CACHED_CYCLES: f64 = 1e6;

/// Each thread's subtrees are cut into so many tasks, so that another can take some over.
const TASKS_PER_THREAD: usize = 4;

/// The subtrees' results wait together. They may take this, beside one largest intermediate for each thread.
const WAITING_BYTES: usize = 1 << 20;

/// Takes whole subtrees out of `nodes`, each of which has its estimated cycles, if it pays to run them side by side
/// before the rest. They come back as tasks, the same number for each thread. Less work than `per_thread`
/// does not repay a thread.
pub(super) fn take(
    graph: &Graph,
    nodes: &mut Vec<(Node, f64)>,
    threads: usize,
    per_thread: f64,
) -> Option<Vec<Vec<Node>>> {
    let forest = Forest::new(nodes);
    let roots = forest.best_cut(graph, nodes, threads, per_thread)?;

    // The longest first, each to the thread that has least so far.
    let mut loads = vec![0.0_f64; threads];
    let share = roots.iter().map(|&root| forest.totals[root]).sum::<f64>() / (threads * TASKS_PER_THREAD) as f64;
    let mut task_of = vec![None; nodes.len()];
    for root in roots {
        let thread = (0..threads).min_by(|&x, &y| loads[x].total_cmp(&loads[y]))?;
        task_of[root] = Some(thread * TASKS_PER_THREAD + ((loads[thread] / share) as usize).min(TASKS_PER_THREAD - 1));
        loads[thread] += forest.totals[root];
    }
    for node in (0..nodes.len()).rev().filter(|&node| forest.children[node] != [None; 2]) {
        for child in forest.children(node) {
            task_of[child] = task_of[child].or(task_of[node]);
        }
    }
    let (mut tasks, mut task_of) = (vec![Vec::new(); threads * TASKS_PER_THREAD], task_of.into_iter());
    nodes.retain(|&(node, _)| task_of.next().flatten().map(|task| tasks[task].push(node)).is_none());
    Some(tasks)
}

/// The cycles of a step that shares its work between threads itself.
fn shared_cycles(cycles: f64, threads: usize, per_thread: f64) -> f64 {
    match threads.min((cycles / per_thread) as usize) {
        ..2 => cycles,
        threads => {
            let unshared = UNSHARED * cycles.min(CACHED_CYCLES);
            MEETING_CYCLES + unshared + (cycles - unshared) / threads as f64
        }
    }
}

/// How some nodes depend on each other, by their positions.
struct Forest {
    children: Vec<[Option<usize>; 2]>,
    /// The cycles of each node's subtree.
    totals: Vec<f64>,
    roots: Vec<usize>,
}

impl Forest {
    fn new(nodes: &[(Node, f64)]) -> Self {
        let mut unread = FxHashMap::default();
        let (mut children, mut totals) = (Vec::new(), Vec::<f64>::new());
        for (position, (node, cycles)) in nodes.iter().enumerate() {
            let pair = [node.a, Some(node.b)].map(|input| unread.remove(&input?));
            totals.push(cycles + pair.iter().flatten().map(|&child: &usize| totals[child]).sum::<f64>());
            children.push(pair);
            unread.insert(node.out, position);
        }
        Self { children, totals, roots: unread.into_values().collect() }
    }

    fn children(&self, node: usize) -> impl Iterator<Item = usize> + use<> {
        self.children[node].into_iter().flatten()
    }

    /// The subtrees that should take least time together with the rest, longest first. Starting from the whole trees,
    /// it keeps handing the longest one's root to the rest.
    fn best_cut(&self, graph: &Graph, nodes: &[(Node, f64)], threads: usize, per_thread: f64) -> Option<Vec<usize>> {
        let bytes = |node: usize| graph.bytes(nodes[node].0.out) as f64;
        let most_bytes = (0..nodes.len()).map(bytes).fold(0.0, f64::max) * threads as f64 + WAITING_BYTES as f64;
        let entry = |node: usize| (self.totals[node] as u128, node);
        let whole: BTreeSet<_> = self.roots.iter().copied().map(entry).collect();
        let descend = |cut: &mut BTreeSet<_>| {
            let (_, root) = cut.pop_last()?;
            cut.extend(self.children(root).map(entry));
            Some(root)
        };

        let (mut cut, mut rest) = (whole.clone(), 0.0);
        let mut forked: f64 = whole.iter().map(|&(_, root)| self.totals[root]).sum();
        let mut waiting: f64 = whole.iter().map(|&(_, root)| bytes(root)).sum();
        let mut best = (nodes.iter().map(|&(_, cycles)| shared_cycles(cycles, threads, per_thread)).sum::<f64>(), None);
        for descents in 0.. {
            if forked < 2.0 * per_thread || rest >= best.0 {
                break;
            }
            let longest = || cut.iter().rev().map(|&(_, root)| self.totals[root]);
            // Of one more subtree than there are threads, two share a thread.
            let pair: f64 = longest().skip(threads - 1).take(2).sum();
            let span = longest().next().unwrap_or(0.0).max(forked / threads as f64).max(pair);
            let cycles = rest + span + 2.0 * MEETING_CYCLES;
            if cycles < best.0 && cut.len() > 1 && waiting <= most_bytes {
                best = (cycles, Some(descents));
            }
            let Some(root) = descend(&mut cut) else { break };
            rest += shared_cycles(nodes[root].1, threads, per_thread);
            forked -= nodes[root].1;
            waiting += self.children(root).map(bytes).sum::<f64>() - bytes(root);
        }

        let mut cut = whole;
        (0..best.1?).for_each(|_| _ = descend(&mut cut));
        Some(cut.into_iter().rev().map(|(_, root)| root).collect())
    }
}
