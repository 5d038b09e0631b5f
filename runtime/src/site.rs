//! What `einsum!` leaves in a program: the equation, the paths that can be best, and what it accepts.

use einfold_planner::{Equation, Path};
use ndarray::IxDyn;

use crate::execute::cache::Slots;
use crate::operand::shape::{Dynamic, Known, Unknown};
use crate::result::ResultRank;
use crate::route::Late;
use crate::{Error, Plan};

/// An equation as the macro has planned it.
pub struct Form {
    /// As it was written.
    pub text: &'static str,
    /// The labels of each operand, and last of the output.
    pub terms: &'static [&'static [usize]],
    /// For each label.
    pub declared: &'static [Option<usize>],
    /// The paths that can be best, or none if that cannot be told yet.
    pub candidates: &'static [&'static [[usize; 2]]],
}

/// One use of the macro.
pub struct Site {
    pub(crate) form: &'static Form,
    pub(crate) slots: Slots,
}

impl Site {
    /// With no programs yet.
    pub const fn new(form: &'static Form) -> Self {
        Self { form, slots: Slots::new() }
    }

    pub(crate) fn plan(&self, equation: Equation, shapes: &[Vec<usize>]) -> Result<Plan, Error> {
        let network = equation.bind_declared(shapes, self.form.declared)?;
        let path = Path::choose(&network, self.form.candidates);
        Ok(Plan::assemble(equation, shapes, network, path))
    }
}

/// An equation, as a type.
pub trait Notation {
    /// The result's rank.
    type Rank: ResultRank;
    /// How much of the planning the compiler can do.
    type Planning;
}

/// An equation that the macro wrote.
pub trait Written: Notation {
    /// What the macro found.
    const FORM: &'static Form;
    /// Its call site.
    const SITE: &'static Site;
}

/// An equation whose products are known when compiling.
#[diagnostic::on_unimplemented(
    message = "the products of this equation are not known when compiling",
    label = "`products()` needs two or more operands, no `...`, and every extent as a literal",
    note = "declare them as in `einsum!(\"ij,j->i\"; i = 3, j = 4)`, or count at run time with `plan(&shapes)?.products()`"
)]
pub trait Counted {
    /// Of its best path.
    type Products;
}

/// A count of products.
pub struct Products<const N: u128>;

/// A count of products that overflows.
pub struct TooMany;

/// A count of products that fits `u128`.
#[diagnostic::on_unimplemented(
    message = "the products of this equation overflow `u128`",
    label = "even the best path has 2^128 products or more",
    note = "check the declared extents; `plan(&shapes)?.products()` gives `None` for such a count"
)]
pub trait Fits {
    /// The count.
    const VALUE: u128;
}

#[diagnostic::do_not_recommend]
impl<const N: u128> Fits for Products<N> {
    const VALUE: u128 = N;
}

/// The equation takes operands of these shapes.
pub trait Accepts<Shapes> {}

/// What follows from the operands' shapes, whether or not they fit: a mistake is reported once, by [`Accepts`].
pub trait Infers<Shapes>: Notation {
    /// What their types say together.
    type Family;
    /// The result's shape, as far as they tell it.
    type Result;
}

/// The equation's `Result` fits an output of this shape.
pub trait Fills<Result, Shape> {
    /// What the output's type says.
    const OUTPUT: Known;
}

/// Stands for an equation that the compiler does not know: ranks are checked at run time, and results are `ArrayD`.
#[derive(Clone, Copy, Debug)]
pub struct Unchecked;

impl Notation for Unchecked {
    type Rank = Unknown;
    type Planning = Late;
}

impl<Shapes> Accepts<Shapes> for Unchecked {}

impl<Shapes> Infers<Shapes> for Unchecked {
    type Family = Dynamic;
    type Result = IxDyn;
}

impl<Result, Shape> Fills<Result, Shape> for Unchecked {
    const OUTPUT: Known = Known::NOTHING;
}
