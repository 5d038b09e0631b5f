//! What `einsum!` leaves in a program: the equation, the paths that can be best, and what it accepts.

use einfold_planner::{Equation, Path};

use crate::execute::cache::Slots;
use crate::{Error, Plan};

/// One use of the macro.
pub struct Site {
    equation: &'static str,
    /// For each label. Empty if none is declared.
    declared: &'static [Option<usize>],
    candidates: &'static [&'static [[usize; 2]]],
    pub(crate) slots: Slots,
}

impl Site {
    /// For the macro, which has checked all three.
    pub const fn new(
        equation: &'static str,
        declared: &'static [Option<usize>],
        candidates: &'static [&'static [[usize; 2]]],
    ) -> Self {
        Self { equation, declared, candidates, slots: Slots::new() }
    }

    pub(crate) fn plan(&self, shapes: &[&[usize]]) -> Result<Plan, Error> {
        let equation: Equation = self.equation.parse()?;
        let network = equation.bind_declared(shapes, self.declared)?;
        let path = Path::choose(&network, self.candidates);
        Ok(Plan::assemble(equation, shapes, network, path))
    }
}

/// An equation, as a type.
pub trait Notation {
    /// The result's rank.
    type Rank;
}

/// An equation that the macro wrote.
pub trait Written: Notation {
    /// Its call site.
    const SITE: &'static Site;
}

/// An equation whose products are known when compiling.
#[diagnostic::on_unimplemented(
    message = "the products of this equation are not known when compiling",
    note = "`products()` needs two or more operands, no `...`, and every extent, as in `einsum!(\"ij,j->i\"; i = 3, j = 4)`",
    note = "at run time, `plan(&shapes)?.products()` counts them"
)]
pub trait Counted {
    /// Of its best path.
    const PRODUCTS: u128;
}

/// The equation takes operands of these shapes.
pub trait Accepts<Shapes>: Notation {}

/// The equation's result fits an output of this shape.
pub trait Fills<Shape> {}

/// Stands for an equation that the compiler does not know: ranks are checked at run time, and results are `ArrayD`.
pub struct Unchecked;

impl Notation for Unchecked {
    type Rank = crate::operand::shape::Unknown;
}

impl<Shapes> Accepts<Shapes> for Unchecked {}

impl<Shape> Fills<Shape> for Unchecked {}
