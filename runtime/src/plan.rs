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
use crate::mode::AllSame;
use crate::operand::{Operands, Output};
use crate::{Call, Element, Error};

/// An equation with its operands' shapes and the path chosen for them. It prints as a table of its steps.
///
/// ```
/// use einfold::{Equation, Plan, ndarray::ArrayD};
///
/// let shapes = [vec![10, 100], vec![100, 5], vec![5, 50]];
/// let plan = Plan::new(&Equation::from_labels(&[[0, 1], [1, 2], [2, 3]], &[0, 3])?, &shapes)?;
/// assert_eq!((plan.path(), plan.products()), (&[[0, 1], [3, 2]][..], Some(7500)));
///
/// let operands = shapes.map(ArrayD::<f32>::ones);
/// assert_eq!(plan.eval(&operands)?, ArrayD::from_elem(plan.output_shape(), 500.0));
/// # Ok::<(), einfold::Error>(())
/// ```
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
    /// Searches for the path. No size is too large for that: memory is checked when the plan is evaluated.
    ///
    /// # Errors
    /// If the shapes do not fit the equation.
    pub fn new(equation: &Equation, shapes: &[impl AsRef<[usize]>]) -> Result<Self, Error> {
        let network = equation.bind(shapes)?;
        let path = Path::search(&network);
        Ok(Self::assemble(equation.clone(), shapes, network, path))
    }

    pub(crate) fn assemble(equation: Equation, shapes: &[impl AsRef<[usize]>], network: Network, path: Path) -> Self {
        static PLANS: AtomicU64 = AtomicU64::new(0);
        let (shapes, output_shape) =
            (shapes.iter().map(|shape| shape.as_ref().to_vec()).collect(), network.output_shape());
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

    /// The plan as a value like the macro's, for [`mixed`](Call::mixed), [`strict`](Call::strict),
    /// [`in_context`](Call::in_context) and [`explain`](Call::explain).
    pub fn call(&self) -> Call<'_> {
        Call::from_source(Source::Plan(self))
    }

    /// As [`Call::eval`].
    ///
    /// # Errors
    /// Also if the operands have other shapes than the plan was made for.
    pub fn eval<T: Element>(
        &self,
        operands: impl Operands<Elements: AllSame<Element = T>>,
    ) -> Result<ArrayD<T>, Error> {
        self.call().eval(operands)
    }

    /// As [`Call::eval_into`].
    ///
    /// # Errors
    /// Also if the operands have other shapes than the plan was made for.
    pub fn eval_into<T: Element>(
        &self,
        operands: impl Operands<Elements: AllSame<Element = T>>,
        output: &mut (impl Output<Element = T> + ?Sized),
    ) -> Result<(), Error> {
        self.call().eval_into(operands, output)
    }

    /// As [`Call::accumulate`].
    ///
    /// # Errors
    /// Also if the operands have other shapes than the plan was made for.
    pub fn accumulate<T: Element>(
        &self,
        alpha: T,
        operands: impl Operands<Elements: AllSame<Element = T>>,
        beta: T,
        output: &mut (impl Output<Element = T> + ?Sized),
    ) -> Result<(), Error> {
        self.call().accumulate(alpha, operands, beta, output)
    }

    /// Whether operands have the shapes that the plan was made for.
    pub(crate) fn check(&self, shapes: &[Vec<usize>]) -> Result<(), Error> {
        if shapes.len() != self.shapes.len() {
            return Err(ShapeError::OperandCount { expected: self.shapes.len(), found: shapes.len() }.into());
        }
        match self.shapes.iter().zip(shapes).position(|(expected, found)| expected != found) {
            Some(operand) => Err(Error::OperandShape {
                operand,
                expected: self.shapes[operand].clone(),
                found: shapes[operand].clone(),
            }),
            None => Ok(()),
        }
    }

    pub(crate) fn lower(&self, target: &Target<'_>) -> Result<Program, Error> {
        let found = target.output.shape();
        if found != self.output_shape {
            let term = self.equation.spell(self.equation.output());
            return Err(Error::OutputShape { term, expected: self.output_shape.clone(), found });
        }
        lower::lower(&self.network, &self.path, target)
    }

    fn lower_row_major(&self, compute: Scalar) -> Result<Program, Error> {
        let layout = |shape: &Vec<usize>| Layout::row_major("an operand", compute, shape);
        let operands = &self.shapes.iter().map(layout).collect::<Result<Vec<_>, _>>()?;
        let output = &Layout::row_major("the result", compute, &self.output_shape)?;
        self.lower(&Target { compute, operands, output, complex_factors: false, threads: &rayon::current_num_threads })
    }
}

impl fmt::Display for Plan {
    /// The steps, with the kernels that row-major `f64` operands would get. [`Call::explain`] takes real operands.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Explanation { plan: self, program: self.lower_row_major(Scalar::F64).as_ref(), scalar: Scalar::F64 }.fmt(f)
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut plan = f.debug_struct("Plan");
        plan.field("equation", &format_args!("{}", self.equation))
            .field("shapes", &self.shapes)
            .field("path", &self.path)
            .finish()
    }
}
