//! What the equation asks of its operands' types, as trait bounds.
//!
//! A macro cannot see types, so each requirement becomes a trait of its own whose "not implemented" message is the
//! error to show. These fail under `cargo check`, which a `const` assertion would not.

use einfold_planner::{Equation, Label, Term};
use proc_macro2::{Ident, Literal, TokenStream};
use quote::{format_ident, quote};

use super::check::{Checked, counted};

/// The highest rank that a type can state.
pub(super) const MAX_TYPED_RANK: usize = 8;

/// Implements `Accepts` and `Fills` for the equation's type. `rt` is the run time's module.
pub(super) fn bounds(checked: &Checked, name: &Ident) -> TokenStream {
    let equation = &checked.equation;
    let mut bounds = Bounds { equation, traits: Vec::new(), clauses: Vec::new() };
    let axes = bounds.operands(&checked.declared);
    let accepts = std::mem::take(&mut bounds.clauses);
    let result = bounds.output(&axes);
    let Bounds { traits, clauses: fills, .. } = bounds;
    quote! {
        #(#traits)*
        impl<L: rt::Shapes> rt::Accepts<L> for #name where #(#accepts),* {
            type Family = L::Family;
            type Result = #result;
        }
        impl<R: rt::Shape, S: rt::Shape> rt::Fills<R, S> for #name where #(#fills),* {
            const OUTPUT: rt::Known = S::KNOWN;
        }
    }
}

/// An axis of an operand whose extent its type may state.
struct Axis {
    label: Label,
    /// The operand, and the axis's place in its term.
    at: (usize, usize),
    extent: TokenStream,
}

struct Bounds<'a> {
    equation: &'a Equation,
    traits: Vec<TokenStream>,
    clauses: Vec<TokenStream>,
}

impl Bounds<'_> {
    /// Requires the operands `L` to fit, and returns their axes.
    fn operands(&mut self, declared: &[Option<usize>]) -> Vec<Axis> {
        let (equation, mut axes) = (self.equation, Vec::<Axis>::new());
        let count = equation.inputs().len();
        let message = format!("the equation has {}, but the list of operands has `{{Self}}`", counted(count, "term"));
        let wanted = number(quote!(Count), count);
        self.agree(
            &quote!(L::Count),
            &wanted,
            &message,
            |term, _| term < count,
            "pass one operand for each term before `->`",
        );

        let mut rest = quote!(L);
        for (operand, term) in equation.inputs().iter().enumerate() {
            let shape = quote!(<#rest as rt::Shapes>::First);
            rest = quote!(<#rest as rt::Shapes>::Rest);
            self.rank(&shape, operand, term, &format!("operand {operand}"));
            for (axis, (&label, extent)) in term.labels.iter().zip(extents(shape, term)).enumerate() {
                let (name, at) = (equation.name(label), (operand, axis));
                if let Some(declared) = declared[label] {
                    let message =
                        format!("label `{name}` is declared as {declared}, but has `{{Self}}` in operand {operand}");
                    let help = "change the declared extent, or pass an operand that has it";
                    self.agree(
                        &extent,
                        &number(quote!(Extent), declared),
                        &message,
                        |term, axis| (term, axis) == (at.0, Some(at.1)),
                        help,
                    );
                } else if let Some(earlier) = axes.iter().rfind(|earlier| earlier.label == label) {
                    let message = format!(
                        "label `{name}` has `{{Other}}` in operand {}, but `{{Self}}` in operand {operand}",
                        earlier.at.0
                    );
                    let marked =
                        |term, axis: Option<usize>| axis.is_some_and(|axis| [at, earlier.at].contains(&(term, axis)));
                    self.agree(
                        &extent,
                        &earlier.extent,
                        &message,
                        marked,
                        "give the axes of one label the same extent",
                    );
                }
                axes.push(Axis { label, at, extent });
            }
        }
        axes
    }

    /// Requires an output `S` to fit a result `R`, and returns the result's shape for the operands `L`.
    fn output(&mut self, axes: &[Axis]) -> TokenStream {
        let (equation, output) = (self.equation, self.equation.output());
        let index = equation.inputs().len();
        self.rank(&quote!(S), index, output, "the output");
        if equation.has_ellipsis() || output.labels.len() > MAX_TYPED_RANK {
            return quote!(rt::Point);
        }
        let pairs = extents(quote!(S), output).zip(extents(quote!(R), output));
        for (position, (&label, (found, wanted))) in output.labels.iter().zip(pairs).enumerate() {
            let message = format!(
                "label `{}` has `{{Other}}` in the operands, but `{{Self}}` in the output",
                equation.name(label)
            );
            let marked = |term, axis| (term, axis) == (index, Some(position));
            self.agree(&found, &wanted, &message, marked, "pass an output of the result's shape");
        }
        output.labels.iter().rev().fold(quote!(rt::Point), |rest, &label| {
            let extent =
                axes.iter().find(|axis| axis.label == label).map_or(quote!(rt::Unknown), |axis| axis.extent.clone());
            quote!(rt::Axis<#extent, #rest>)
        })
    }

    /// Requires a tensor to have as many axes as its term names.
    fn rank(&mut self, shape: &TokenStream, index: usize, term: &Term, tensor: &str) {
        let (labels, found) = (term.labels.len(), quote!(<#shape as rt::Shape>::Rank));
        let needs = if term.ellipsis.is_some() { "at least " } else { "" };
        let message = format!(
            "{tensor} is of `{{Self}}`, but its term `{}` needs {needs}rank {labels}",
            self.equation.spell(term)
        );
        let meaning = match term.ellipsis {
            Some(_) => number(quote!(AtLeast), labels),
            None => quote!(rt::Agrees<Other>),
        };
        let requirement =
            self.declare(&meaning, &message, |term, _| term == index, "give the term one label for each axis");
        let wanted = number(quote!(Rank), labels);
        self.clauses.push(quote!(#found: #requirement<#wanted>));
    }

    /// Requires what was `found` to be what is `wanted`, unless either is unknown.
    fn agree(
        &mut self,
        found: &TokenStream,
        wanted: &TokenStream,
        message: &str,
        marked: impl Fn(usize, Option<usize>) -> bool,
        help: &str,
    ) {
        let requirement = self.declare(&quote!(rt::Agrees<Other>), message, marked, help);
        self.clauses.push(quote!(#found: #requirement<#wanted>));
    }

    /// A trait that is another name for `meaning`, with its own message.
    fn declare(
        &mut self,
        meaning: &TokenStream,
        message: &str,
        marked: impl Fn(usize, Option<usize>) -> bool,
        help: &str,
    ) -> Ident {
        let name = format_ident!("Fits{}", self.traits.len());
        let (excerpt, help) = (self.equation.underline(marked), format!("help: {help}"));
        self.traits.push(quote! {
            #[diagnostic::on_unimplemented(message = #message, label = "in this einsum", note = #excerpt, note = #help)]
            pub trait #name<Other> {}
            #[diagnostic::do_not_recommend]
            impl<T: #meaning, Other> #name<Other> for T {}
        });
        name
    }
}

/// The types of a shape's extents, for as many of a term's axes as a type can state.
fn extents(shape: TokenStream, term: &Term) -> impl Iterator<Item = TokenStream> {
    let stated = if term.ellipsis.is_some() || term.labels.len() > MAX_TYPED_RANK { 0 } else { term.labels.len() };
    let rests = std::iter::successors(Some(shape), |rest| Some(quote!(<#rest as rt::Shape>::Rest)));
    rests.take(stated).map(|rest| quote!(<#rest as rt::Shape>::First))
}

/// `rt::Name<value>`.
fn number(name: TokenStream, value: usize) -> TokenStream {
    let value = Literal::usize_unsuffixed(value);
    quote!(rt::#name<#value>)
}
