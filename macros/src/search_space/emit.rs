//! The expansion: the struct, and the function that lists its space.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;

use super::parse::{Axis, Declaration};

pub(super) fn emit(declaration: &Declaration, constants: Option<TokenStream>) -> TokenStream {
    let Declaration { root, attributes, visibility, name, parameters, axes, conditions } = declaration;
    let own = |name: &str| Ident::new(name, Span::mixed_site());
    let (point, depth, config) = (own("point"), own("depth"), own("config"));
    let lists: Vec<_> = (0..axes.len()).map(|index| own(&format!("axis{index}"))).collect();
    let (fields, indices): (Vec<_>, Vec<_>) = (axes.iter().map(|axis| &axis.name).collect(), (0..axes.len()).collect());

    // A condition is never tested before an earlier one, which may be what guards it against dividing by zero.
    let mut tied = Vec::new();
    let mut due = vec![Vec::new(); axes.len() + 1];
    for condition in conditions {
        let read: Vec<_> =
            (0..axes.len()).filter(|&axis| mentions(condition.to_token_stream(), fields[axis])).collect();
        tied.extend(read.iter().filter(|axis| !tied.contains(*axis)).copied().collect::<Vec<_>>());
        let bindings = read.iter().map(|&axis| {
            let (field, list) = (fields[axis], &lists[axis]);
            quote!(#[allow(unused_variables)] let #field = #list.get(#point[#axis]);)
        });
        let holds = own("holds");
        due[tied.len()].push(quote!({ #(#bindings)* let #holds: bool = #condition; #holds }));
    }
    let arms = due
        .iter()
        .enumerate()
        .filter(|(_, tests)| !tests.is_empty())
        .map(|(bound, tests)| quote!(#bound => #((#tests))&&*,));

    let definitions =
        axes.iter().map(|Axis { attributes, name, kind, .. }| quote!(#(#attributes)* #visibility #name: #kind));
    let values = axes.iter().map(|Axis { name, kind, values, .. }| {
        let name = name.unraw().to_string();
        let list = quote_spanned!(kind.span()=> #root::__private::Values::<#kind>::new);
        quote!(#list(#name, #values)?)
    });
    let parameters = parameters.iter().map(|(name, kind)| quote!(#name: #kind));
    let written = conditions.iter().map(|it| it.to_token_stream().to_string()).collect::<Vec<_>>().join(", ");
    let share = quote!(#(let #lists = ::std::sync::Arc::clone(&#lists);)*);
    quote! {
        #(#attributes)*
        #[derive(::core::clone::Clone, ::core::fmt::Debug, ::core::cmp::PartialEq)]
        #[allow(clippy::derive_partial_eq_without_eq, clippy::struct_excessive_bools)]
        #visibility struct #name { #(#definitions),* }

        impl #name {
            /// The feasible configurations.
            ///
            /// # Errors
            /// If an axis has no values or too many, or no point meets the conditions.
            #[allow(unused_parens, clippy::double_parens, clippy::needless_pass_by_value)]
            #visibility fn space(#(#parameters),*) -> ::core::result::Result<#root::Space<Self>, #root::Error> {
                #(let #lists = #values;)*
                #root::__private::Declaration { axes: ::std::vec![#(#lists.axis()),*], tied: &[#(#tied),*], conditions: #written }.space(
                    { #share move |#depth, #point| match #depth { #(#arms)* _ => { let _ = #point; true } } },
                    { #share move |#point| Self { #(#fields: #lists.get(#point[#indices])),* } },
                    move |#config| ::std::vec![#(#lists.find(&#config.#fields)),*],
                )
            }
        }

        #constants
    }
}

/// Whether the name occurs, perhaps inside a format string. Taking a field or method of that name for it does no harm.
fn mentions(tokens: TokenStream, name: &Ident) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident == *name,
        TokenTree::Group(group) => mentions(group.stream(), name),
        TokenTree::Literal(literal) => literal.to_string().contains(&format!("{{{name}")),
        TokenTree::Punct(_) => false,
    })
}
