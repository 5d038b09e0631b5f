//! An equation with its shapes and its path.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use einfold_cpu::Scalar;
use einfold_planner::{Equation, Network, Path, ShapeError};
use ndarray::ArrayD;

use crate::execute::Source;
use crate::execute::cache::Slots;
use crate::explain::Explanation;
use crate::lower::{self, Layout, Program, Target};
use crate::operand::{Operands, Output, Uniform};
use crate::{Call, Element, Error};

/// An equation with its operands' shapes and the path chosen for them.
#[derive(Clone)]
pub struct Plan {
    pub(crate) equation: Equation,
    shapes: Vec<Vec<usize>>,
    output_shape: Vec<usize>,
    pub(crate) network: Network,
    pub(crate) path: Path,
    pub(crate) slots: Slots,
    /// Names its programs in the store.
    pub(crate) serial: u64,
}

impl Plan {
    /// Searches for the path.
    pub fn new(equation: &Equation, shapes: &[impl AsRef<[usize]>]) -> Result<Self, Error> {
        let shapes: Vec<_> = shapes.iter().map(AsRef::as_ref).collect();
        let network = equation.bind(&shapes)?;
        let path = Path::search(&network);
        Ok(Self::assemble(equation.clone(), &shapes, network, path))
    }

    pub(crate) fn assemble(equation: Equation, shapes: &[&[usize]], network: Network, path: Path) -> Self {
        static PLANS: AtomicU64 = AtomicU64::new(0);
        let (shapes, output_shape) = (shapes.iter().map(|shape| shape.to_vec()).collect(), network.output_shape());
        let serial = PLANS.fetch_add(1, Ordering::Relaxed);
        Self { equation, shapes, output_shape, network, path, slots: Slots::new(), serial }
    }

    /// The equation.
    pub fn equation(&self) -> &Equation {
        &self.equation
    }

    /// The result's shape.
    pub fn output_shape(&self) -> &[usize] {
        &self.output_shape
    }

    /// The pair of tensors that each step joins. Operands are `0..n`, and step `i` makes number `n + i`.
    pub fn path(&self) -> &[[usize; 2]] {
        self.path.steps()
    }

    /// The scalar products of all steps: 0 if an extent is zero, and `None` for one operand or past `u128`.
    pub fn products(&self) -> Option<u128> {
        self.path.products()
    }

    /// Whether no path has fewer products. That is sure for up to 12 operands.
    pub fn is_exact(&self) -> bool {
        self.path.is_exact()
    }

    /// The plan as a value like the macro's.
    pub fn call(&self) -> Call<'_> {
        Call::from_source(Source::Plan(self))
    }

    /// See [`Call::eval`].
    pub fn eval<T: Element>(&self, operands: impl Operands<Elements: Uniform<Element = T>>) -> Result<ArrayD<T>, Error> {
        self.call().eval(operands)
    }

    /// See [`Call::eval_into`].
    pub fn eval_into<T: Element>(
        &self,
        operands: impl Operands<Elements: Uniform<Element = T>>,
        output: &mut (impl Output<Element = T> + ?Sized),
    ) -> Result<(), Error> {
        self.call().eval_into(operands, output)
    }

    /// See [`Call::accumulate`].
    pub fn accumulate<T: Element>(
        &self,
        alpha: T,
        operands: impl Operands<Elements: Uniform<Element = T>>,
        beta: T,
        output: &mut (impl Output<Element = T> + ?Sized),
    ) -> Result<(), Error> {
        self.call().accumulate(alpha, operands, beta, output)
    }

    /// Whether operands have the shapes that the plan was made for.
    pub(crate) fn check(&self, shapes: &[&[usize]]) -> Result<(), Error> {
        if shapes.len() != self.shapes.len() {
            return Err(ShapeError::OperandCount { expected: self.shapes.len(), found: shapes.len() }.into());
        }
        match self.shapes.iter().zip(shapes).position(|(expected, found)| expected != found) {
            Some(operand) => {
                Err(Error::OperandShape { operand, expected: self.shapes[operand].clone(), found: shapes[operand].to_vec() })
            }
            None => Ok(()),
        }
    }

    /// The program for these operands, and for this output or a new one.
    pub(crate) fn lower(
        &self,
        scalar: Scalar,
        operands: &[Layout],
        output: Option<Layout>,
        threads: &dyn Fn() -> usize,
    ) -> Result<Program, Error> {
        let output = match output {
            Some(output) if output.shape != self.output_shape => {
                let term = self.equation.spell(self.equation.output());
                return Err(Error::OutputShape { term, expected: self.output_shape.clone(), found: output.shape });
            }
            Some(output) => output,
            None => Layout::row_major("the result", &self.output_shape)?,
        };
        lower::lower(&self.network, &self.path, &Target { scalar, operands, output: &output, threads })
    }
}

impl fmt::Display for Plan {
    /// The steps, with the kernels that row-major `f64` operands would get.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operands: Result<Vec<_>, _> = self.shapes.iter().map(|shape| Layout::row_major("an operand", shape)).collect();
        let program = operands.and_then(|operands| self.lower(Scalar::F64, &operands, None, &rayon::current_num_threads));
        Explanation { plan: self, program: program.as_ref(), scalar: Scalar::F64 }.fmt(f)
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut plan = f.debug_struct("Plan");
        plan.field("equation", &format_args!("{}", self.equation)).field("shapes", &self.shapes).field("path", &self.path).finish()
    }
}
