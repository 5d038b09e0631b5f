//! An equation bound to shapes: every axis has a label, and every label an extent.

use crate::count::{Cost, Count};
use crate::{Equation, Label, MAX_AXES, ShapeError, Term};

/// An equation whose ellipses are expanded and whose extents are known and agree.
#[derive(Clone, Debug)]
pub struct Network {
    extents: Vec<usize>,
    axes: Vec<Vec<Label>>,
    output: Vec<Label>,
    /// The first label that broadcasts, an operand where its extent is 1, and one where it is not.
    broadcast: Option<(Label, [usize; 2])>,
    /// Each operand's labels as the path sees them.
    pub(crate) terms: Vec<Vec<Label>>,
    /// The labels that each operand alone has, and sums before its step.
    pub(crate) own: Vec<Vec<Label>>,
    /// For each label, how many terms have it, plus one if the output does.
    pub(crate) uses: Vec<usize>,
}

/// One pairwise step of a path.
#[derive(Clone, Debug)]
pub struct Step {
    /// The tensors that it joins.
    pub operands: [usize; 2],
    /// The labels of its result, sorted.
    pub labels: Vec<Label>,
    pub(crate) cost: Cost,
}

impl Step {
    /// Its scalar products, or `None` past `u128`.
    pub fn products(&self) -> Option<u128> {
        self.cost.products.get()
    }
}

impl Equation {
    /// Checks one shape for each operand against the equation.
    ///
    /// # Errors
    /// If the count, a rank or an extent does not fit.
    #[doc(hidden)]
    pub fn bind(&self, shapes: &[impl AsRef<[usize]>]) -> Result<Network, ShapeError> {
        self.bind_declared(shapes, &[])
    }

    /// As [`bind`](Self::bind), where some labels have a declared extent, which does not broadcast.
    ///
    /// # Errors
    /// Also if an operand differs from a declared extent.
    #[doc(hidden)]
    pub fn bind_declared(
        &self,
        shapes: &[impl AsRef<[usize]>],
        declared: &[Option<usize>],
    ) -> Result<Network, ShapeError> {
        let shapes: Vec<&[usize]> = shapes.iter().map(AsRef::as_ref).collect();
        let covered = self.ellipsis_rank(&shapes)?;
        let expand = |term: &Term, rank: usize| {
            let (before, after) = term.labels.split_at(term.ellipsis.unwrap_or(0));
            let end = self.names.len() + covered;
            let unnamed = end - (rank - term.labels.len())..end;
            before.iter().copied().chain(unnamed).chain(after.iter().copied()).collect::<Vec<_>>()
        };
        let axes: Vec<_> = self.inputs.iter().zip(&shapes).map(|(term, shape)| expand(term, shape.len())).collect();
        let output = expand(&self.output, self.output.labels.len() + covered);
        if output.len() > MAX_AXES {
            return Err(ShapeError::ResultAxes { rank: output.len() });
        }
        let (extents, sources) = self.extents(&axes, &shapes, declared, self.names.len() + covered)?;
        Ok(Network::new(extents, &sources, axes, output, &shapes))
    }

    /// The network in which every axis of a label has the same extent, and `...` covers none.
    #[doc(hidden)]
    pub fn bind_extents(&self, extent: impl Fn(Label) -> usize) -> Network {
        let shape = |term: &Term| term.labels.iter().map(|&label| extent(label)).collect::<Vec<_>>();
        self.bind(&self.inputs.iter().map(shape).collect::<Vec<_>>()).expect("the shapes are made to fit")
    }

    /// Checks the ranks, and returns the most axes that any `...` covers.
    fn ellipsis_rank(&self, shapes: &[&[usize]]) -> Result<usize, ShapeError> {
        if shapes.len() != self.inputs.len() {
            return Err(ShapeError::OperandCount { expected: self.inputs.len(), found: shapes.len() });
        }
        let mut most = 0;
        for (operand, (term, shape)) in self.inputs.iter().zip(shapes).enumerate() {
            let (labels, rank) = (term.labels.len(), shape.len());
            if rank > MAX_AXES {
                return Err(ShapeError::OperandAxes { operand, rank });
            }
            if rank < labels || (rank > labels && term.ellipsis.is_none()) {
                return Err(ShapeError::Rank { operand, term: self.spell(term), labels, rank });
            }
            if rank > labels && self.output.ellipsis.is_none() {
                return Err(ShapeError::DroppedEllipsis { operand, axes: rank - labels });
            }
            most = most.max(rank - labels);
        }
        Ok(most)
    }

    /// Each label's extent, and an operand that has it.
    fn extents(
        &self,
        axes: &[Vec<Label>],
        shapes: &[&[usize]],
        declared: &[Option<usize>],
        labels: usize,
    ) -> Result<(Vec<usize>, Vec<usize>), ShapeError> {
        let mut extents = vec![1; labels];
        let mut sources = vec![0; labels];
        for (operand, (axes, shape)) in axes.iter().zip(shapes).enumerate() {
            for (axis, (&label, &found)) in axes.iter().zip(*shape).enumerate() {
                let name = || self.name(label).into_owned();
                if let Some(&Some(declared)) = declared.get(label)
                    && declared != found
                {
                    return Err(ShapeError::Declared { label: name(), declared, operand, found });
                }
                if let Some(twin) = axes[..axis].iter().position(|&other| other == label)
                    && shape[twin] != found
                {
                    return Err(ShapeError::Diagonal { label: name(), operand, extents: [shape[twin], found] });
                }
                if extents[label] == 1 {
                    (extents[label], sources[label]) = (found, operand);
                } else if found != 1 && found != extents[label] {
                    let (operands, extents) = ([sources[label], operand], [extents[label], found]);
                    return Err(ShapeError::Extent { label: name(), operands, extents });
                }
            }
        }
        Ok((extents, sources))
    }
}

impl Network {
    fn new(
        extents: Vec<usize>,
        sources: &[usize],
        axes: Vec<Vec<Label>>,
        output: Vec<Label>,
        shapes: &[&[usize]],
    ) -> Self {
        let mut broadcast = None;
        let mut uses = vec![0; extents.len()];
        let mut terms = Vec::with_capacity(axes.len());
        for (operand, (axes, shape)) in axes.iter().zip(shapes).enumerate() {
            let sized = || axes.iter().zip(*shape);
            let stretched = sized().find(|&(&label, &extent)| extent != extents[label]);
            broadcast = broadcast.or(stretched.map(|(&label, _)| (label, [operand, sources[label]])));
            let mut term: Vec<_> = sized().filter(|&(_, &extent)| extent != 1).map(|(&label, _)| label).collect();
            term.sort_unstable();
            term.dedup();
            terms.push(term);
        }
        terms.iter().flatten().chain(&output).for_each(|&label| uses[label] += 1);
        let own = terms.iter_mut().map(|term| term.extract_if(.., |label| uses[*label] == 1).collect()).collect();
        Self { extents, axes, output, broadcast, terms, own, uses }
    }

    /// One slice: the network without the `sliced` labels, which are sorted.
    pub(crate) fn slice(&self, sliced: &[Label]) -> Self {
        let mut slice = self.clone();
        for labels in slice.terms.iter_mut().chain(&mut slice.own) {
            labels.retain(|label| sliced.binary_search(label).is_err());
        }
        slice
    }

    /// Whether each operand has lost a label in the [`slice`](Self::slice).
    pub(crate) fn varies_in(&self, slice: &Self) -> Vec<bool> {
        let rank = |network: &Self, operand: usize| network.terms[operand].len() + network.own[operand].len();
        (0..self.operands()).map(|operand| rank(slice, operand) < rank(self, operand)).collect()
    }

    /// The number of operands.
    pub fn operands(&self) -> usize {
        self.terms.len()
    }

    /// Each label's extent.
    pub fn extents(&self) -> &[usize] {
        &self.extents
    }

    /// The label of each of an operand's axes.
    pub fn axes(&self, operand: usize) -> &[Label] {
        &self.axes[operand]
    }

    /// An operand's labels when the path begins, sorted: its diagonals are taken, its axes of extent 1 dropped,
    /// and the labels that nothing else has are summed.
    pub fn term(&self, operand: usize) -> &[Label] {
        &self.terms[operand]
    }

    /// The label of each of the result's axes.
    pub fn output(&self) -> &[Label] {
        &self.output
    }

    /// The result's shape.
    pub fn output_shape(&self) -> Vec<usize> {
        self.output.iter().map(|&label| self.extents[label]).collect()
    }

    pub(crate) fn broadcasts(&self) -> bool {
        self.broadcast.is_some()
    }

    /// The error to give if broadcasting is not wanted, and some axis of extent 1 stands for another extent.
    pub fn broadcast(&self, equation: &Equation) -> Option<ShapeError> {
        let (label, operands) = self.broadcast?;
        Some(ShapeError::Broadcast { label: equation.name(label).into_owned(), operands, extent: self.extents[label] })
    }

    /// Whether some extent is zero, so that there is nothing to multiply.
    pub fn is_empty(&self) -> bool {
        self.extents.contains(&0)
    }

    /// Follows a path. It is lazy, so that a caller can stop before an absurd intermediate's labels are listed.
    pub fn steps<'a>(&'a self, path: &'a [[usize; 2]]) -> impl Iterator<Item = Step> + 'a {
        let mut contraction = Contraction::new(self);
        path.iter().map(move |&pair| contraction.join(pair))
    }

    pub(crate) fn cost(&self, path: &[[usize; 2]]) -> Cost {
        let add = |total: Cost, step: Step| Some(total + step.cost).filter(|sum| sum.products != Count::OVERFLOW);
        self.steps(path).try_fold(Cost::ZERO, add).unwrap_or(Cost::OVERFLOW)
    }

    pub(crate) fn size(&self, labels: &[Label]) -> Count {
        labels.iter().map(|&label| Count::factor(self.extents[label])).product()
    }
}

/// A network part of the way along a path.
pub(crate) struct Contraction<'a> {
    network: &'a Network,
    /// Every tensor so far. One that has been joined has lost its labels.
    pub(crate) terms: Vec<Vec<Label>>,
    uses: Vec<usize>,
}

impl<'a> Contraction<'a> {
    pub(crate) fn new(network: &'a Network) -> Self {
        Self { network, terms: network.terms.clone(), uses: network.uses.clone() }
    }

    /// The network of the given `tensors`, which are all that have not been joined.
    pub(crate) fn rest(mut self, tensors: &[usize]) -> Network {
        let terms: Vec<_> = tensors.iter().map(|&tensor| std::mem::take(&mut self.terms[tensor])).collect();
        let (extents, output) = (self.network.extents.clone(), self.network.output.clone());
        let (axes, own) = (terms.clone(), vec![Vec::new(); terms.len()]);
        Network { extents, axes, output, broadcast: None, terms, own, uses: self.uses }
    }

    /// About the products and the result's size if two tensors of the given sizes were joined. It takes as long as
    /// the shorter term, since one large intermediate may be tried with a hundred small neighbours.
    pub(crate) fn estimate(&self, mut pair: [(usize, f64); 2]) -> (f64, f64) {
        pair.sort_by_key(|&(tensor, _)| self.terms[tensor].len());
        let [(short, _), (long, mut products)] = pair;
        let mut summed = 1.0;
        for &label in &self.terms[short] {
            let extent = self.network.extents[label].max(2) as f64;
            match self.terms[long].binary_search(&label) {
                Err(_) => products *= extent,
                Ok(_) if self.uses[label] == 2 => summed *= extent,
                Ok(_) => {}
            }
        }
        (products, products / summed)
    }

    pub(crate) fn join(&mut self, operands: [usize; 2]) -> Step {
        let [left, right] = operands.map(|tensor| std::mem::take(&mut self.terms[tensor]));
        let (mut labels, mut summed) = (Vec::with_capacity(left.len() + right.len()), Count::ONE);
        for (label, holders) in union(&left, &right) {
            self.uses[label] -= holders;
            if self.uses[label] > 0 {
                self.uses[label] += 1;
                labels.push(label);
            } else {
                summed = summed * Count::factor(self.network.extents[label]);
            }
        }
        let written = self.network.size(&labels);
        self.terms.push(labels.clone());
        Step { operands, labels, cost: Cost { products: written * summed, written } }
    }
}

/// The labels of two sorted terms, each with how many of the two have it.
fn union<'a>(mut left: &'a [Label], mut right: &'a [Label]) -> impl Iterator<Item = (Label, usize)> + 'a {
    std::iter::from_fn(move || {
        let label = *left.first().into_iter().chain(right.first()).min()?;
        let [in_left, in_right] = [left, right].map(|term| usize::from(term.first() == Some(&label)));
        (left, right) = (&left[in_left..], &right[in_right..]);
        Some((label, in_left + in_right))
    })
}
