//! Tensors of any strides in a user's own type, and the numbers in them.

use std::mem::MaybeUninit;
use std::num::Wrapping;

use einfold::{Element, Operand, Output};
use ndarray::{ArrayD, IxDyn};
use num_complex::{Complex, Complex32, Complex64};
use proptest::prelude::*;
use proptest::sample::select;

/// What the plain loop works on.
pub type Exact = Complex<Wrapping<i64>>;

pub const fn exact(re: i64, im: i64) -> Exact {
    Complex::new(Wrapping(re), Wrapping(im))
}

pub trait Number: Element {
    /// Whole numbers of so many bits are exact. Integers wrap as the plain loop's do.
    const EXACT_BITS: f64;
    const IS_COMPLEX: bool;
    /// Powers of two that take small whole numbers to both ends of its range.
    const POWERS: [i32; 2];

    /// The nearest to `value * 2^power`.
    fn new(value: Exact, power: i32) -> Self;

    /// What such a number keeps of a small value.
    fn kept(value: Exact) -> Exact {
        if Self::IS_COMPLEX { value } else { value.re.into() }
    }
}

macro_rules! numbers {
    ($($(#[$gate:meta])? $type:ty: $bits:expr, $is_complex:literal, $powers:expr, $new:expr;)*) => {$(
        $(#[$gate])?
        impl Number for $type {
            const EXACT_BITS: f64 = $bits;
            const IS_COMPLEX: bool = $is_complex;
            const POWERS: [i32; 2] = $powers;

            fn new(value: Exact, power: i32) -> Self {
                let part = |part: i64| part as f64 * 2_f64.powi(power / 2) * 2_f64.powi(power - power / 2);
                $new(value.re.0, part(value.re.0), part(value.im.0))
            }
        }
    )*};
}

numbers! {
    f32: 24.0, false, [-149, 126], |_, re, _| re as f32;
    f64: 53.0, false, [-1074, 1022], |_, re, _| re;
    Complex32: 24.0, true, [-149, 126], |_, re, im| Complex32::new(re as f32, im as f32);
    Complex64: 53.0, true, [-1074, 1022], |_, re, im| Complex64::new(re, im);
    i32: f64::INFINITY, false, [0; 2], |whole, _, _| whole as i32;
    i64: f64::INFINITY, false, [0; 2], |whole, _, _| whole;
    #[cfg(feature = "half")] einfold::half::f16: 11.0, false, [-24, 14], |_, re, _| Self::from_f32(re as f32);
    #[cfg(feature = "half")] einfold::half::bf16: 8.0, false, [-133, 126], |_, re, _| Self::from_f32(re as f32);
}

#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub label: usize,
    /// Whether an operand has extent 1 for the label.
    pub broadcasts: bool,
    /// The axes lie in memory in this order, the fastest first.
    pub place: u8,
    pub spacing: Spacing,
}

/// An axis's stride, beside what the faster axes span.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spacing {
    Times(isize),
    Plus(isize),
    /// In an operand, a stride of zero.
    Repeating,
    /// In an operand, the stride of the axis before, as for sliding windows.
    Overlapping,
    /// Any stride at all, where no element is reached by it.
    Idle(isize),
    /// So large that the axis spans 2³⁰ elements.
    Far,
}

impl Spacing {
    pub fn any() -> impl Strategy<Value = Self> + Clone {
        use Spacing::*;
        let odd = [Times(-1), Times(2), Times(-3), Plus(1), Plus(13), Repeating, Overlapping];
        select([&[Times(1); 20][..], &odd, &[Idle(isize::MAX), Idle(isize::MIN)]].concat())
    }
}

/// Where a tensor's elements are in its memory.
pub struct Layout {
    axes: Vec<(usize, isize)>,
    origin: usize,
    length: usize,
    /// In row-major order.
    offsets: Vec<usize>,
}

impl Layout {
    pub fn new(axes: &[Axis], shape: &[usize], is_output: bool) -> Self {
        let mut order: Vec<_> = (0..axes.len()).collect();
        order.sort_by_key(|&axis| axes[axis].place);
        // A margin shows a write beyond either end, and moves the start within a cache line.
        let margin = 1 + axes.first().map_or(0, |axis| usize::from(axis.place % 19));
        let (mut strides, mut origin, mut span, mut before) = (vec![0; axes.len()], margin, 1, 1);
        for axis in order {
            let last = if shape.contains(&0) { 0 } else { shape[axis] as isize - 1 };
            strides[axis] = match axes[axis].spacing {
                Spacing::Times(factor) => span * factor,
                Spacing::Plus(gap) => span + gap,
                Spacing::Repeating if !is_output => 0,
                Spacing::Overlapping if !is_output => before,
                Spacing::Idle(stride) if last == 0 => stride,
                Spacing::Far => span.max((1 << 30) / last.max(1)),
                _ => span,
            };
            if last > 0 {
                before = strides[axis];
                origin += (before.min(0) * last).unsigned_abs();
                span += before.abs() * last;
            }
        }
        let axes: Vec<_> = shape.iter().copied().zip(strides).collect();
        let mut offsets = Vec::from_iter((!shape.contains(&0)).then_some(origin));
        for &(extent, stride) in &axes {
            let along = |start: usize| (0..extent as isize).map(move |it| start.wrapping_add_signed(it * stride));
            offsets = offsets.into_iter().flat_map(along).collect();
        }
        Self { axes, origin, length: span as usize + 2 * margin, offsets }
    }

    /// Small whole numbers that depend on their offsets, and so agree where axes overlap.
    pub fn values(&self, seed: usize) -> ArrayD<Exact> {
        let value = |&offset: &usize| {
            let bits = (offset as u64 + 977 * seed as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let bits = (bits ^ bits >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40;
            exact([-2, -1, 1, 2][bits as usize % 4], bits as i64 % 3 - 1)
        };
        let shape: Vec<_> = self.axes.iter().map(|axis| axis.0).collect();
        ArrayD::from_shape_vec(shape, self.offsets.iter().map(value).collect()).unwrap()
    }

    /// Whether there are too many gaps to fill and to check.
    fn is_sparse(&self) -> bool {
        self.length > 1 << 24
    }
}

pub struct Tensor<'a, T> {
    layout: &'a Layout,
    conjugated: bool,
    memory: Box<[MaybeUninit<T>]>,
}

impl<'a, T: Number> Tensor<'a, T> {
    /// All its bits are ones, which for a float is NaN.
    pub fn blank(layout: &'a Layout) -> Self {
        let mut tensor = Self { layout, conjugated: false, memory: Box::new_uninit_slice(layout.length) };
        if !layout.is_sparse() {
            // SAFETY: that is the memory's length.
            unsafe { tensor.memory.as_mut_ptr().write_bytes(!0, layout.length) };
        }
        tensor
    }

    /// One that reads as `values * 2^power`.
    pub fn new(layout: &'a Layout, values: &ArrayD<Exact>, conjugated: bool, power: i32) -> Self {
        let mut tensor = Self { conjugated, ..Self::blank(layout) };
        for (&offset, value) in layout.offsets.iter().zip(values) {
            tensor.memory[offset].write(T::new(if conjugated { value.conj() } else { *value }, power));
        }
        tensor
    }

    /// An output's elements, once it is checked that nothing else was written.
    pub fn into_elements(mut self) -> Vec<T> {
        let take = |&offset: &usize| {
            // SAFETY: a call has written all elements.
            let element = unsafe { self.memory[offset].assume_init() };
            // SAFETY: that is one element.
            unsafe { self.memory[offset].as_mut_ptr().write_bytes(!0, 1) };
            element
        };
        let elements = self.layout.offsets.iter().map(take).collect();
        if !self.layout.is_sparse() {
            // SAFETY: `blank` wrote all bytes, and no element type has padding.
            let bytes: &[u8] =
                unsafe { std::slice::from_raw_parts(self.memory.as_ptr().cast(), size_of_val(&*self.memory)) };
            assert!(bytes == vec![!0_u8; bytes.len()], "a gap in the output is written");
        }
        elements
    }
}

// SAFETY: `Layout::new` makes the length span all offsets, and an operand comes from `new`, which writes at each.
unsafe impl<T: Number> Operand for Tensor<'_, T> {
    type Element = T;
    type Shape = IxDyn;

    fn axes(&self) -> impl ExactSizeIterator<Item = (usize, isize)> {
        self.layout.axes.iter().copied()
    }

    fn origin(&self) -> *const T {
        self.memory.as_ptr().wrapping_add(self.layout.origin).cast()
    }

    fn is_conjugated(&self) -> bool {
        self.conjugated
    }
}

// SAFETY: each stride of an output's layout passes all that the faster axes span, and none is made conjugated.
unsafe impl<T: Number> Output for Tensor<'_, T> {
    fn origin_mut(&mut self) -> *mut T {
        self.memory.as_mut_ptr().wrapping_add(self.layout.origin).cast()
    }
}
