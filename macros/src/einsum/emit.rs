//! The expansion: a type that stands for the equation, and a call if there are operands.

use einfold_planner::Path;
use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::quote;

use super::bounds::bounds;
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
            quote!(rt::Rank<#rank>)
        }
        _ => quote!(rt::Unknown),
    };
    let declared = checked.declared.iter().filter(|_| !call.extents.is_empty()).map(|extent| match extent {
        Some(extent) => quote!(rt::Some(#extent)),
        None => quote!(rt::None),
    });
    let trees_tokens = trees.iter().map(|steps| {
        let steps = steps.iter().map(|[left, right]| quote!([#left, #right]));
        quote!(&[#(#steps),*])
    });
    let (bounds, counted) = (bounds(checked, name), counted(checked, trees, name));
    quote! {
        use #root::__private as rt;
        static SITE: rt::Site = rt::Site::new(#text, &[#(#declared),*], &[#(#trees_tokens),*]);
        impl rt::Notation for #name {
            type Rank = #rank;
        }
        impl rt::Written for #name {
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
    let products = Path::choose(&network, &[trees.first()?]).products()?;
    Some(quote!(impl rt::Counted for #name { const PRODUCTS: u128 = #products; }))
}
