//! `search_space!`: parse, check, expand.

mod constants;
mod emit;
mod parse;

use proc_macro2::TokenStream;

pub(crate) fn expand(input: TokenStream) -> syn::Result<TokenStream> {
    let declaration: parse::Declaration = syn::parse2(input)?;
    declaration.check_names()?;
    let constants = constants::dispatch_macro(&declaration)?;
    Ok(emit::emit(&declaration, constants))
}
