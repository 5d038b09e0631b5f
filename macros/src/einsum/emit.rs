//! The expansion: a type that stands for the equation, and a call if there are operands.

use einfold_planner::{Path, Term};
use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::quote;

use super::bounds::{MAX_TYPED_RANK, bounds};
use super::check::Checked;
use super::parse::Call;

/// The highest rank that ndarray has a type for.
const MAX_ARRAY_RANK: usize = 6;

pub(super) fn emit(call: &Call, checked: &Checked, trees: &[Vec<[usize; 2]>]) -> TokenStream {
    let (root, operands) = (&call.root, &call.operands);
    if let Some((header, name)) = &call.item {
        let (header, definition) = (header.stream(), definition(call, checked, trees, name));
        return quote! {
            #[derive(Clone, Copy, Debug)]
            #header #name;
            const _: () = { #definition };
        };
    }
    let name = Ident::new("Equation", Span::mixed_site());
    let definition = definition(call, checked, trees, &name);
    let value = quote!({ struct #name; #definition #root::Einsum::<#name>::new() });
    // The operands stay outside the block, where its items cannot shadow the caller's.
    if operands.is_empty() { value } else { quote!(#root::Call::eval(&#value, (#(&#operands,)*))) }
}

fn definition(call: &Call, checked: &Checked, trees: &[Vec<[usize; 2]>], name: &Ident) -> TokenStream {
    let (root, text, output) = (&call.root, &call.equation, checked.equation.output());
    let rank = match output.labels.len() {
        rank @ ..=MAX_ARRAY_RANK if output.ellipsis.is_none() => {
            let rank = Literal::usize_unsuffixed(rank);
            quote!(rt::Exactly<#rank>)
        }
        _ => quote!(rt::Unknown),
    };
    let declared = checked.declared.iter().map(|extent| match extent {
        Some(extent) => quote!(rt::Some(#extent)),
        None => quote!(rt::None),
    });
    let trees_tokens = trees.iter().map(|steps| {
        let steps = steps.iter().map(|[left, right]| quote!([#left, #right]));
        quote!(&[#(#steps),*])
    });
    let terms = checked.equation.inputs().iter().chain([output]).map(|Term { labels, .. }| quote!(&[#(#labels),*]));
    let (planning, needs_extents) = planning(checked, trees);
    let (bounds, counted) = (bounds(checked, name, needs_extents), counted(checked, trees, name));
    quote! {
        use #root::__private as rt;
        static SITE: rt::Site = rt::Site::new(<#name as rt::Written>::FORM);
        impl rt::Notation for #name {
            type Rank = #rank;
            type Planning = #planning;
        }
        impl rt::Written for #name {
            const FORM: &'static rt::Form = &rt::Form {
                text: #text,
                terms: &[#(#terms),*],
                declared: &[#(#declared),*],
                candidates: &[#(#trees_tokens),*],
            };
            const SITE: &'static rt::Site = &SITE;
        }
        #bounds
        #counted
    }
}

/// Gives the equation `products()`, if it has a count.
fn counted(checked: &Checked, trees: &[Vec<[usize; 2]>], name: &Ident) -> Option<TokenStream> {
    let extents: Vec<usize> = checked.declared.iter().copied().collect::<Option<_>>()?;
    let network = checked.equation.bind_extents(|label| extents[label]);
    let path = Path::choose(&network, &[trees.first().filter(|steps| !steps.is_empty())?]);
    let products = path.products().map_or(quote!(rt::TooMany), |products| quote!(rt::Products<#products>));
    Some(quote!(impl rt::Counted for #name { type Products = #products; }))
}

/// How much is left to plan when the operands' types are known, and whether that is too much for const evaluation.
fn planning(checked: &Checked, trees: &[Vec<[usize; 2]>]) -> (TokenStream, bool) {
    /// With more operands, comparing the candidates in const evaluation would slow the build noticeably.
    const FEW_OPERANDS: usize = 4;
    let (equation, declared) = (&checked.equation, &checked.declared);
    let deep = equation.inputs().iter().chain([equation.output()]).any(|term| term.labels.len() > MAX_TYPED_RANK);
    let late = equation.has_ellipsis() || deep;
    let needs_extents = !late && equation.inputs().len() > FEW_OPERANDS && declared.contains(&None);
    let declares = declared.iter().any(Option::is_some);
    (if late || trees.is_empty() { quote!(rt::Late) } else { quote!(rt::Candidates<#declares>) }, needs_extents)
}
