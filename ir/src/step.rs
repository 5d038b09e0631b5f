//! The problem that a kernel solves: one product or sum of strided tensors.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use smallvec::SmallVec;

use crate::{A, Axes, Axis, B, OUT, Scalar, Semiring, Types, merge};

/// `out = Σ a · b`, or `out = Σ b`, over any axes. Equal steps can share a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    types: Types,
    semiring: Semiring,
    unary: bool,
    /// In bytes, merged, and reversed as [`axes`](Self::axes) says.
    loops: Axes,
    /// As [`summed`](Self::summed) gives them.
    summed: SmallVec<[Axis<2>; 3]>,
    /// Where the reversed loops begin.
    start: [isize; 3],
}

impl Step {
    /// `out = Σ a · b`, over axes whose strides count elements.
    ///
    /// # Panics
    /// If an extent is zero.
    pub fn product(types: impl Into<Types>, axes: impl IntoIterator<Item = Axis>) -> Self {
        let (types, loops, summed) = (types.into(), Axes::new(), SmallVec::new());
        let mut step = Self { types, semiring: Semiring::PlusTimes, unary: false, loops, summed, start: [0; 3] };
        axes.into_iter().for_each(|axis| step.push(axis));
        if step.loops.iter().any(|it| (it.strides[A] | it.strides[B] | it.strides[OUT]) < 0) {
            step.reverse();
        }
        merge(&mut step.loops);
        step
    }

    #[inline]
    fn push(&mut self, Axis { extent, strides }: Axis) {
        assert!(extent > 0, "a step has no empty axis");
        if extent == 1 {
            return;
        }
        let bytes = |tensor: usize| strides[tensor].wrapping_mul(self.types.stored[tensor].size() as isize);
        let strides = [bytes(A), bytes(B), bytes(OUT)];
        if strides[OUT] == 0 {
            self.summed.push(Axis { extent, strides: [strides[A], strides[B]] });
        }
        self.loops.push(Axis { extent, strides });
    }

    /// Reverses the kept loops as [`axes`](Self::axes) says, and the summed ones that [should be](Self::is_reversed).
    #[cold]
    fn reverse(&mut self) {
        const FAR_LARGER: f64 = 16.0;
        let larger = if self.elements(A) > self.elements(B) { A } else { B };
        let leads = self.elements(larger) >= FAR_LARGER * self.elements(OUT);
        for index in 0..self.loops.len() {
            let it @ Axis { extent, strides: [a, b, out] } = self.loops[index];
            let kept = if leads && it.strides[larger] != 0 { it.strides[larger] } else { out };
            if if out == 0 { self.is_reversed(&Axis { extent, strides: [a, b] }) } else { kept < 0 } {
                let last = it.at(extent - 1);
                self.start = [A, B, OUT].map(|tensor| self.start[tensor] + last[tensor]);
                self.loops[index].strides = it.strides.map(isize::wrapping_neg);
            }
        }
    }

    /// Whether it runs through one of its [`summed`](Self::summed) axes from the end. It reads the larger operand
    /// forwards, so that only the smaller may have to be packed.
    pub fn is_reversed(&self, axis: &Axis<2>) -> bool {
        let [a, b] = axis.strides;
        if a.signum() * b.signum() < 0 { (a < 0) == (self.elements(A) > self.elements(B)) } else { a < 0 || b < 0 }
    }

    /// `out = Σ b`: a sum, or with no summed axis a copy. All about `a` is ignored.
    ///
    /// # Panics
    /// If an extent is zero.
    pub fn sum(types: impl Into<Types>, axes: impl IntoIterator<Item = Axis>) -> Self {
        let mut types = types.into();
        (types.stored[A], types.conjugated[A]) = (types.compute, false);
        let without_a = |axis: Axis| Axis { strides: [0, axis.strides[B], axis.strides[OUT]], ..axis };
        Self { unary: true, ..Self::product(types, axes.into_iter().map(without_a)) }
    }

    /// The same step in another semiring. In a tropical one, all its tensors hold the compute type, which is real. An
    /// [`Update`](crate::Update) then multiplies and adds in that semiring too.
    #[inline]
    #[must_use]
    pub fn over(mut self, semiring: Semiring) -> Self {
        self.semiring = semiring;
        self
    }

    /// What its sums and products mean.
    #[inline]
    pub fn semiring(&self) -> Semiring {
        self.semiring
    }

    /// How it reads and writes its elements.
    #[inline]
    pub fn types(&self) -> Types {
        self.types
    }

    /// Whether it has no `a`.
    #[inline]
    pub fn is_sum(&self) -> bool {
        self.unary
    }

    /// Its axes, merged where they can be. They are reversed so that the output is written forwards, unless a far larger
    /// operand would then be read backwards.
    pub fn axes(&self) -> impl Iterator<Item = Axis> {
        let elements = |it: &Axis| [A, B, OUT].map(|at| it.strides[at] / self.types.stored[at].size() as isize);
        self.loops.iter().map(move |it| Axis { extent: it.extent, strides: elements(it) })
    }

    /// The same axes, with strides in bytes.
    #[inline]
    pub fn loops(&self) -> &[Axis] {
        &self.loops
    }

    /// The summed axes that are longer than 1, as they were given: in that order, neither merged nor reversed. The strides
    /// are those of `a` and `b`, in bytes.
    #[inline]
    pub fn summed(&self) -> &[Axis<2>] {
        &self.summed
    }

    /// The bytes from each tensor's address to where the reversed [`axes`](Self::axes) begin.
    #[inline]
    pub fn start(&self) -> [isize; 3] {
        self.start
    }

    /// For `a`, `b` and the output, the bytes that it may touch, counted from the element at index 0.
    pub fn spans(&self) -> [Range<isize>; 3] {
        [A, B, OUT].map(|tensor| {
            let first = self.start[tensor]..self.start[tensor] + self.types.stored[tensor].size() as isize;
            let reaches = self.loops.iter().map(|it| it.at(it.extent - 1)[tensor]);
            reaches.fold(first, |span, reach| span.start + reach.min(0)..span.end + reach.max(0))
        })
    }

    /// How many distinct elements of a tensor the step touches.
    #[inline]
    pub fn elements(&self, tensor: usize) -> f64 {
        self.loops.iter().filter(|it| it.strides[tensor] != 0).map(|it| it.extent as f64).product()
    }

    /// The distinct bytes that it touches of `a` (0), `b` (1) or the output (2).
    #[inline]
    pub fn bytes(&self, tensor: usize) -> f64 {
        self.elements(tensor) * self.types.stored[tensor].size() as f64
    }

    /// How many terms it adds up.
    pub fn terms(&self) -> f64 {
        self.loops.iter().map(|it| it.extent as f64).product()
    }
}

impl fmt::Display for Step {
    /// All that its speed depends on, such as `F32=F32*F32 in F32 10:4,0,4 20:40,4,0`: each loop's extent and strides
    /// in bytes.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Types { compute, stored: [a, b, out], conjugated } = self.types;
        let [a_bar, b_bar] = conjugated.map(|it| if it { "'" } else { "" });
        match self.unary {
            true => write!(f, "{out:?}={b:?}{b_bar} in {compute:?}")?,
            false => write!(f, "{out:?}={a:?}{a_bar}*{b:?}{b_bar} in {compute:?}")?,
        }
        if self.semiring != Semiring::PlusTimes {
            write!(f, " over {:?}", self.semiring)?;
        }
        let mut loops = self.loops.clone();
        loops.sort_by_key(|it| (it.strides, it.extent));
        loops.iter().try_for_each(|Axis { extent, strides: [a, b, out] }| write!(f, " {extent}:{a},{b},{out}"))
    }
}

/// Why a text is not a [`Step`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseStepError(&'static str);

impl fmt::Display for ParseStepError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; a step looks like `F32=F32*F32 in F32 10:4,0,4 20:40,4,0`", self.0)
    }
}

impl std::error::Error for ParseStepError {}

impl FromStr for Step {
    type Err = ParseStepError;

    /// A step that prints as `text`. It refuses types that no kernel converts, and tensors of more than 2⁴⁸ bytes or
    /// steps of more than 2⁶⁰ terms.
    fn from_str(text: &str) -> Result<Self, ParseStepError> {
        let mut words = text.split_ascii_whitespace();
        let head = [(); 3].map(|()| words.next().unwrap_or(""));
        let (types, unary) = parse_types(head).ok_or(ParseStepError("its types are not understood"))?;
        let axes: Option<Vec<_>> = words.map(|word| parse_axis(word, types)).collect();
        let axes = axes.ok_or(ParseStepError("an axis is not an extent and three strides of whole elements"))?;
        let span = |tensor: usize| -> f64 {
            let elements = axes.iter().map(|it| it.extent as f64 * it.strides[tensor].unsigned_abs() as f64);
            elements.sum::<f64>() * types.stored[tensor].size() as f64
        };
        let terms: f64 = axes.iter().map(|it| it.extent as f64).product();
        if terms > 2_f64.powi(60).min(isize::MAX as f64)
            || (0..3).any(|it| span(it) > 2_f64.powi(48).min(isize::MAX as f64))
        {
            return Err(ParseStepError("it is too large"));
        }
        Ok(if unary { Self::sum(types, axes) } else { Self::product(types, axes) })
    }
}

/// The types in words such as `F32=F16*F32'`, `in` and `F32`, and whether there is only one operand.
fn parse_types([equation, word, compute]: [&str; 3]) -> Option<(Types, bool)> {
    let named = |name: &str| Scalar::ALL.into_iter().find(|it| format!("{it:?}") == name);
    let operand = |text: &str| Some((named(text.strip_suffix('\'').unwrap_or(text))?, text.ends_with('\'')));
    let (compute, (out, operands)) = (named(compute).filter(|_| word == "in")?, equation.split_once('=')?);
    let ((a, a_bar), (b, b_bar)) = match operands.split_once('*') {
        Some((a, b)) => (operand(a)?, operand(b)?),
        None => ((compute, false), operand(operands)?),
    };
    let types = Types { compute, stored: [a, b, named(out)?], conjugated: [a_bar, b_bar] };
    types.are_valid().then_some((types, !operands.contains('*')))
}

fn parse_axis(word: &str, types: Types) -> Option<Axis> {
    let (extent, strides) = word.split_once(':')?;
    let bytes: [isize; 3] =
        strides.split(',').map(|it| it.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()?;
    let sizes = types.stored.map(|it| it.size() as isize);
    let extent = extent.parse().ok().filter(|&it| it > 0 && (0..3).all(|it| bytes[it] % sizes[it] == 0))?;
    Some(Axis { extent, strides: [A, B, OUT].map(|it| bytes[it] / sizes[it]) })
}
