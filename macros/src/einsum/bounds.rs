//! What the equation asks of its operands' types, as trait bounds.
//!
//! A macro cannot see types, so each requirement becomes a trait of its own whose "not implemented" message is the
//! error to show. These fail under `cargo check`, which a `const` assertion would not.

use einfold_planner::Term;
use proc_macro2::{Ident, Literal, TokenStream};
use quote::{format_ident, quote};

use super::check::{Checked, counted};

/// The highest rank that a type can state.
const MAX_TYPED_RANK: usize = 6;

/// Implements `Accepts` and `Fills` for the equation's type. `rt` is the run time's module.
pub(super) fn bounds(checked: &Checked, name: &Ident) -> TokenStream {
    let equation = &checked.equation;
    let operands = equation.inputs().len();
    let mut traits = Traits::default();

    let count = Literal::usize_unsuffixed(operands);
    let requirement = traits.declare(
        &format!("the equation has {}, but the list of operands is `{{Self}}`", counted(operands, "term")),
        &equation.underline(|term, _| term < operands),
        "pass one operand for each term before `->`",
        [quote!(rt::Count<#count>)],
    );
    let mut accepts = vec![quote!(L::Count: #requirement)];
    let mut rest = quote!(L);
    for (operand, term) in equation.inputs().iter().enumerate() {
        let requirement = traits.rank(checked, operand, term, &format!("operand {operand}"));
        accepts.push(quote!(<<#rest as rt::Shapes>::First as rt::Shape>::Rank: #requirement));
        rest = quote!(<#rest as rt::Shapes>::Rest);
    }
    let fills = traits.rank(checked, operands, equation.output(), "the output");

    let traits = traits.0;
    quote! {
        #(#traits)*
        impl<L: rt::Shapes> rt::Accepts<L> for #name where #(#accepts),* {}
        impl<S: rt::Shape> rt::Fills<S> for #name where S::Rank: #fills {}
    }
}

#[derive(Default)]
struct Traits(Vec<TokenStream>);

impl Traits {
    /// The requirement that a tensor has as many axes as its term names.
    fn rank(&mut self, checked: &Checked, index: usize, term: &Term, tensor: &str) -> Ident {
        let (equation, labels) = (&checked.equation, term.labels.len());
        let most = if term.ellipsis.is_some() { MAX_TYPED_RANK } else { labels.min(MAX_TYPED_RANK) };
        let needs = if term.ellipsis.is_some() { "at least " } else { "" };
        self.declare(
            &format!("{tensor} is of `{{Self}}`, but its term `{}` needs {needs}rank {labels}", equation.spell(term)),
            &equation.underline(|term, _| term == index),
            "give the term one label for each axis",
            (labels..=most).map(Literal::usize_unsuffixed).map(|rank| quote!(rt::Rank<#rank>)),
        )
    }

    /// A requirement that the `allowed` types meet, and whatever is unknown.
    fn declare(&mut self, message: &str, excerpt: &str, help: &str, allowed: impl IntoIterator<Item = TokenStream>) -> Ident {
        let name = format_ident!("Fits{}", self.0.len());
        let (allowed, help) = (allowed.into_iter().chain([quote!(rt::Unknown)]), format!("help: {help}"));
        self.0.push(quote! {
            #[diagnostic::on_unimplemented(message = #message, label = "in this einsum", note = #excerpt, note = #help)]
            pub trait #name {}
            #(#[diagnostic::do_not_recommend] impl #name for #allowed {})*
        });
        name
    }
}
