//! Best assignments in a tropical semiring, and the gradients that mark them.
//!
//! As in the Viterbi algorithm, a forward pass keeps every intermediate. From one element of the result, each node on the
//! way down the tree then gives its summed labels the first values at which it reaches its maximum. Ties are broken once
//! for each label, so all operands agree on the assignment.

use std::marker::PhantomData;
use std::sync::{Mutex, PoisonError};

use einfold_cpu::Tropical;
use einfold_ir::{Address, Axis, Beta, Graph, Home, Label, Labels, Layout, Node, OUT, Tensor, Update, for_each_offset};
use einfold_planner::{Equation, Network, Path};
use rustc_hash::FxHashMap;

use super::gradient::{self, Differentiated, Wanted};
use super::graph::{Builder, loop_over_slices};
use super::pullback::{Origins, Tape, Traceback, check_backward};
use super::request::{Request, without_columns};
use crate::Error;
use crate::backend::cpu::Tier;
use crate::execute::{self, Context, Key, Options, Tensors};
use crate::lower::{arrange, lower};
use crate::operand::{Compute, Operands, cast};

/// A node that sums so many terms remembers its choices, since several elements of the result may lead to the same one.
const REMEMBERED_TERMS: usize = 16;

/// Takes an index for each label, and says whether it wants more assignments.
type Found<'a> = dyn FnMut(&[usize]) -> bool + 'a;

/// A row-major result in the semiring `O`.
pub(crate) struct Best<O, T> {
    values: Vec<T>,
    semiring: PhantomData<O>,
}

/// An einsum whose operands have been checked, and their addresses.
struct Einsum<'a> {
    differentiated: Differentiated<'a>,
    request: &'a Request<'a>,
    origins: &'a [*mut u8],
}

impl Request<'_> {
    fn with_einsum<R>(
        &self,
        (layouts, origins): (&[Layout], &[*mut u8]),
        options: Options,
        then: impl FnOnce(&Equation, Einsum<'_>) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let cpu = &Context::backend(self.context, Tier::First)?;
        self.origin.with_equation(|equation| {
            let count = equation.inputs().len();
            let operands = &*without_columns(&layouts[..count], equation);
            self.with_path(equation, operands, |network, path| {
                let differentiated = Differentiated { network, path, operands, options, cpu };
                then(equation, Einsum { differentiated, request: self, origins: &origins[..count] })
            })
        })
    }
}

impl<O: Tropical<T>, T: Compute> Best<O, T> {
    /// From the elements of a result that has just been computed.
    pub(crate) fn new(values: Vec<T>) -> Self {
        Self { values, semiring: PhantomData }
    }

    /// The best of its elements, and each label's name with its index in one assignment that gives it.
    ///
    /// # Safety
    /// It is the result of this request on these operands, which are in the host's memory.
    pub(crate) unsafe fn assignment(
        &self,
        request: &Request<'_>,
        operands: &impl Operands,
    ) -> Result<(T, Vec<(String, usize)>), Error> {
        let (layouts, mut origins) = (Tensors::without_output(operands).layouts(), Origins(Vec::new()));
        operands.visit(&mut origins);
        request.with_einsum((&layouts, &origins.0), request.options_for_new::<T, T::Compute>(), |equation, einsum| {
            if let Some(label) = einsum.differentiated.network.extents().iter().position(|&extent| extent == 0) {
                return Err(Error::NoAssignment { label: equation.name(label).into_owned() });
            }
            let better = |best, next| if O::beats(self.values[next], self.values[best]) { next } else { best };
            let (first, mut found) = ((0..self.values.len()).fold(0, better), Vec::new());
            // A range of slices may lack some elements of the result. Those are zero, and so no better than the others.
            let is_best = |element: usize| element == first || self.values[first] == O::ZERO;
            let mut keep = |indices: &[usize]| {
                found.extend(
                    indices.iter().enumerate().map(|(label, &index)| (equation.name(label).into_owned(), index)),
                );
                false
            };
            // SAFETY: passed on to the caller.
            unsafe { self.trace(&einsum, 0, &|element, _| is_best(element), &mut keep) }?;
            Ok((self.values[first], found))
        })
    }

    /// Calls `found` with a best assignment for each element of the result that `is_wanted`, until it returns false.
    /// The element is given by its position and by the indices of its labels. A memory limit must leave `other` bytes.
    ///
    /// # Safety
    /// It is the result of this einsum, whose network is not empty.
    unsafe fn trace(
        &self,
        einsum: &Einsum<'_>,
        other: usize,
        is_wanted: &dyn Fn(usize, &[usize]) -> bool,
        found: &mut Found<'_>,
    ) -> Result<(), Error> {
        let Einsum { differentiated, request, origins } = einsum;
        // This copy of the result is held too, and a flag for each element.
        let other = other.saturating_add(self.values.len() * (size_of::<T>() + 1));
        let (graph, digits) = differentiated
            .within(request.memory_limit(), other, &|path, digits| taped(differentiated, path, digits))?;
        let (program, root) = (lower(graph.clone(), differentiated.cpu)?, graph.given_count - 1);
        let (tape, mut scratch) = (Tape::new(&program.outputs, request.context)?, Context::scratch(request.context));
        let workspace = scratch.reserve(0, program.workspace_bytes)?;
        let taped = tape.addresses.iter().map(|&address| std::ptr::with_exposed_provenance_mut(address));
        let origins: Vec<_> = origins.iter().copied().chain(taped).collect();
        let sums: Vec<_> = graph.nodes.iter().map(|node| Sum::of(&graph, node)).collect();
        let tracer = OnCaller(Mutex::new(Tracer::<O, T> {
            graph: &graph,
            network: differentiated.network,
            digits: &digits,
            origins: &origins,
            best: self,
            sums: &sums,
            starts: Vec::new(),
            indices: vec![0; graph.extents.len()],
            traced: vec![false; self.values.len()],
            choices: FxHashMap::default(),
            is_wanted,
            found: Some(found),
        }));
        // SAFETY: the program is for these operands and this tape, and a slice's last op is its root's.
        unsafe {
            let list = |table: &mut execute::Listing| origins.iter().for_each(|&origin| table.push(origin));
            execute::with_bases(&program, workspace, list, |bases| {
                bases.launch(&program, &[], *request, &|launch| {
                    program.kernels[launch.op.kernel].run(|slot| launch.address(slot), launch.update);
                    if launch.op.addresses[OUT].base == Address::GIVEN + root {
                        tracer.with(|tracer| tracer.slice(launch.turn.number));
                    }
                })
            })
        }
    }
}

impl<O: Tropical<T>, T: Compute> Traceback for Best<O, T> {
    unsafe fn run(
        &self,
        request: &Request<'_>,
        layouts: &[Layout],
        origins: &[*mut u8],
        update: Update,
        options: Options,
    ) -> Result<(), Error> {
        request.with_einsum((layouts, origins), options, |equation, einsum| {
            let Differentiated { network, operands, .. } = einsum.differentiated;
            let count = operands.len();
            let (cotangent, wanted) = check_backward(equation, network.output_shape(), operands, &layouts[count..])?;
            let element = |tensor: usize, labels: &[Label], layout: &Layout, indices: &[usize]| {
                let mut address = origins[tensor].cast::<T>();
                for (&label, &(extent, stride)) in labels.iter().zip(&layout.axes[..]) {
                    address = address.wrapping_offset(if extent == 1 { 0 } else { indices[label] as isize * stride });
                }
                address
            };
            // The outputs stay untouched until nothing can fail any more.
            let mut uncleared = matches!(update.beta, Beta::Zero);
            // SAFETY: each address is that of an element of one of the tensors that the caller vouches for.
            unsafe {
                let weight = |indices: &[usize]| element(count, network.output(), &cotangent, indices).read();
                let mut clear_once = || {
                    if std::mem::take(&mut uncleared) {
                        wanted.iter().zip(&origins[count + 1..]).for_each(|(it, origin)| clear::<T>(it, origin.cast()));
                    }
                };
                let mut slopes = vec![cast(1_i32); count];
                let mut mark = |indices: &[usize]| {
                    clear_once();
                    if O::ONE != cast(0_i32) {
                        let factor = |it: usize| element(it, network.axes(it), &operands[it], indices).read();
                        products_of_others::<O, T>(&mut slopes, factor);
                    }
                    let weight = weight(indices);
                    for (&(operand, ref layout), tensor) in wanted.iter().zip(count + 1..) {
                        let gradient = element(tensor, network.axes(operand), layout, indices);
                        gradient.write(gradient.read().plus_product::<false>(weight, slopes[operand]));
                    }
                    true
                };
                if !network.is_empty() {
                    let other = einsum.differentiated.new_bytes(&wanted);
                    self.trace(&einsum, other, &|_, indices| weight(indices) != cast(0_i32), &mut mark)?;
                }
                clear_once();
            }
            Ok(())
        })
    }
}

/// Sets each slot to the product of all factors but the one with its number.
fn products_of_others<O: Tropical<T>, T: Copy>(slots: &mut [T], factor: impl Fn(usize) -> T) {
    let (mut before, mut after) = (O::ONE, O::ONE);
    for (number, slot) in slots.iter_mut().enumerate() {
        (*slot, before) = (before, O::times(before, factor(number)));
    }
    for (number, slot) in slots.iter_mut().enumerate().rev() {
        (*slot, after) = (O::times(*slot, after), O::times(after, factor(number)));
    }
}

/// # Safety
/// The gradient is at this address.
unsafe fn clear<T: Compute>((_, layout): &Wanted, origin: *mut T) {
    let mut axes: Vec<_> = layout.axes.iter().map(|&(extent, stride)| Axis { extent, strides: [stride] }).collect();
    axes.sort_unstable_by_key(|it| it.strides[0].unsigned_abs());
    // SAFETY: passed on to the caller.
    for_each_offset(&axes, [0], &mut |[offset]| unsafe { origin.offset(offset).write(cast(0_i32)) });
}

/// The forward pass of each slice, with every node's result on the tape. The root's is the last of the call's tensors.
fn taped(einsum: &Differentiated<'_>, path: &Path, digits: &[Label]) -> Result<Graph, Error> {
    let mut builder = Builder::new(einsum.network, path, digits, einsum.options);
    builder.add_operands(einsum.operands)?;
    let root = builder.follow(None)?;
    let (mut varies, mut graph) = (builder.varies(), builder.graph);
    varies[root] = true;
    loop_over_slices(&mut graph, &varies, einsum.slices_of(path));
    arrange(&mut graph, einsum.cpu);
    for position in 0..graph.nodes.len() {
        let out = graph.nodes[position].out;
        gradient::tape(&mut graph, out)?;
    }
    Ok(graph)
}

/// What a node sums, in the form in which each traced element needs it.
struct Sum {
    /// The first counts fastest.
    labels: Labels,
    terms: usize,
    /// Its factors, with their strides along the first label. A sum alone has its input twice.
    factors: [(usize, isize); 2],
    is_product: bool,
    out: usize,
}

impl Sum {
    fn of(graph: &Graph, node: &Node) -> Self {
        let (mut labels, inputs) = (Labels::new(), node.inputs());
        for label in inputs.iter().flat_map(|&input| graph.tensors[input].labels()) {
            labels.extend((!labels.contains(&label) && !graph.tensors[node.out].has(label)).then_some(label));
        }
        let terms = labels.iter().map(|&label| graph.extents[label]).fold(1, usize::saturating_mul);
        let factor = |input: usize| (input, labels.first().map_or(0, |&label| graph.tensors[input].stride(label)));
        let factors = [inputs[0], inputs[inputs.len() - 1]].map(factor);
        Self { labels, terms, factors, is_product: inputs.len() > 1, out: node.out }
    }
}

/// Lets the closure that launches a program's ops hold what only the calling thread uses.
struct OnCaller<T>(Mutex<T>);

// SAFETY: only a slice's root uses it. No subtree that runs on another thread has that node.
unsafe impl<T> Sync for OnCaller<T> {}

impl<T> OnCaller<T> {
    fn with(&self, work: impl FnOnce(&mut T)) {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner));
    }
}

struct Tracer<'a, O, T> {
    graph: &'a Graph,
    network: &'a Network,
    /// The sliced labels as the digits of a slice's number, slowest first.
    digits: &'a [Label],
    /// The operands' addresses, and then the tape's.
    origins: &'a [*mut u8],
    best: &'a Best<O, T>,
    /// For each node.
    sums: &'a [Sum],
    /// For each tensor that a node uses, its first element in this slice.
    starts: Vec<*const T>,
    /// For each label, its index in the assignment so far.
    indices: Vec<usize>,
    /// For each element of the result, whether an earlier slice has reached it.
    traced: Vec<bool>,
    /// By the address of an element of the tape, the number of the term that gave it in this slice.
    choices: FxHashMap<*const T, usize>,
    is_wanted: &'a dyn Fn(usize, &[usize]) -> bool,
    /// `None` once it has had enough.
    found: Option<&'a mut Found<'a>>,
}

#[allow(unsafe_op_in_unsafe_fn, reason = "indices stay below their extents, and the slice has just filled the tape")]
impl<O: Tropical<T>, T: Compute> Tracer<'_, O, T> {
    /// Traces the elements of the result whose best value this slice is the first to reach.
    unsafe fn slice(&mut self, number: u64) {
        let (graph, mut rest) = (self.graph, number);
        for &label in self.digits.iter().rev() {
            let extent = graph.extents[label] as u64;
            (self.indices[label], rest) = ((rest % extent) as usize, rest / extent);
        }
        self.choices.clear();
        let start = |tensor: &Tensor| match tensor.home {
            Home::Given { number: given, .. } => self.origins[given]
                .wrapping_offset(tensor.moves.iter().map(|it| it.at(number)).sum())
                .cast_const()
                .cast(),
            _ => std::ptr::null(),
        };
        self.starts = graph.tensors.iter().map(start).collect();
        let (root, others) = self.sums.split_last().expect("an einsum has a node");
        let kept: Labels = graph.tensors[root.out].labels().collect();
        self.assign(&kept, 0);
        for _ in 0..graph.bytes(root.out) / size_of::<T>() {
            let position = |position, &label: &Label| position * graph.extents[label] + self.indices[label];
            let (element, value) = (self.network.output().iter().fold(0, position), self.address(root.out).read());
            let reaches = !self.traced[element] && value == self.best.values[element];
            if reaches && self.found.is_some() && (self.is_wanted)(element, &self.indices) {
                self.traced[element] = true;
                let choice = self.first_term(root, value);
                self.assign(&root.labels, choice);
                others.iter().rev().for_each(|sum| self.choose(sum));
                self.found.take_if(|found| !found(&self.indices));
            }
            self.advance(&kept);
        }
    }

    /// Gives some labels the indices of their combination with this number. The first label counts fastest.
    #[inline]
    fn assign(&mut self, labels: &[Label], mut number: usize) {
        for &label in labels {
            let extent = self.graph.extents[label];
            (self.indices[label], number) =
                if number < extent { (number, 0) } else { (number % extent, number / extent) };
        }
    }

    /// Gives them the next combination.
    #[inline]
    fn advance(&mut self, labels: &[Label]) {
        for &label in labels {
            self.indices[label] += 1;
            if self.indices[label] < self.graph.extents[label] {
                return;
            }
            self.indices[label] = 0;
        }
    }

    /// The element of an operand, or of the tape, at the assignment so far.
    #[inline]
    fn address(&self, tensor: usize) -> *const T {
        let mut address = self.starts[tensor];
        for &(label, stride) in &self.graph.tensors[tensor].strides {
            address = address.wrapping_offset(self.indices[label] as isize * stride);
        }
        address
    }

    /// Assigns the labels that a node below the root sums, given those of its result.
    unsafe fn choose(&mut self, sum: &Sum) {
        let (out, remembers) = (self.address(sum.out), sum.terms >= REMEMBERED_TERMS && self.traced.len() > 1);
        let choice = remembers.then(|| self.choices.get(&out).copied()).flatten().unwrap_or_else(|| {
            let choice = self.first_term(sum, out.read());
            self.choices.extend(remembers.then_some((out, choice)));
            choice
        });
        self.assign(&sum.labels, choice);
    }

    /// The number of the first term that equals the sum's `value`. A zero may have skipped all, and gets the first.
    #[inline]
    unsafe fn first_term(&mut self, sum: &Sum, value: T) -> usize {
        let Some((&fastest, slower)) = sum.labels.split_first().filter(|_| value != O::ZERO) else { return 0 };
        let (length, [(a, a_step), (b, b_step)]) = (self.graph.extents[fastest], sum.factors);
        self.assign(&sum.labels, 0);
        for first in (0..sum.terms).step_by(length) {
            let (a, b) = (self.address(a), self.address(b));
            for index in 0..length as isize {
                let factor = a.offset(index * a_step).read();
                if value == if sum.is_product { O::times(factor, b.offset(index * b_step).read()) } else { factor } {
                    return first + index as usize;
                }
            }
            self.advance(slower);
        }
        unreachable!("a tropical sum is one of its terms")
    }
}
