//! The macro's input.

use proc_macro2::{Ident, TokenTree};
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Expr, Token, Type, Visibility, braced, parenthesized, parse_quote, token};

pub(super) struct Declaration {
    /// `$crate`.
    pub(super) root: TokenTree,
    pub(super) attributes: Vec<Attribute>,
    pub(super) visibility: Visibility,
    pub(super) name: Ident,
    pub(super) parameters: Vec<(Ident, Type)>,
    pub(super) axes: Vec<Axis>,
    pub(super) conditions: Vec<Expr>,
}

pub(super) struct Axis {
    pub(super) attributes: Vec<Attribute>,
    pub(super) constant: bool,
    pub(super) name: Ident,
    pub(super) kind: Type,
    pub(super) values: Expr,
}

fn typed_name(input: ParseStream<'_>) -> syn::Result<(Ident, Type)> {
    let (name, _) = (input.parse()?, input.parse::<Token![:]>()?);
    Ok((name, input.parse()?))
}

impl Parse for Declaration {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let (root, attributes, visibility) = (input.parse()?, input.call(Attribute::parse_outer)?, input.parse()?);
        let (_, name) = (input.parse::<Token![struct]>()?, input.parse()?);
        let mut declaration = Self {
            root,
            attributes,
            visibility,
            name,
            parameters: Vec::new(),
            axes: Vec::new(),
            conditions: Vec::new(),
        };
        let (parameters, body);
        if input.peek(token::Paren) {
            parenthesized!(parameters in input);
            declaration.parameters.extend(parameters.parse_terminated(typed_name, Token![,])?);
        }
        braced!(body in input);
        while !body.is_empty() {
            if body.parse::<Option<Token![where]>>()?.is_some() {
                declaration.conditions.push(body.parse()?);
            } else {
                declaration.axes.push(body.parse()?);
            }
            if !body.is_empty() {
                body.parse::<Token![,]>()?;
            }
        }
        Ok(declaration)
    }
}

impl Parse for Axis {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let (attributes, _) = (input.call(Attribute::parse_outer)?, input.parse::<Visibility>()?);
        let constant = input.parse::<Option<Token![const]>>()?.is_some();
        let (name, kind) = typed_name(input)?;
        let values = match (input.parse::<Option<Token![in]>>()?, &kind) {
            (Some(_), _) => input.parse()?,
            (None, Type::Path(kind)) if kind.path.is_ident("bool") => parse_quote!([false, true]),
            (None, _) => {
                let message = format!(
                    "axis `{name}` has no values\nhelp: list them after its type, as in `in [1, 2, 4]` or `in 1..=8`"
                );
                return Err(syn::Error::new(name.span(), message));
            }
        };
        Ok(Self { attributes, constant, name, kind, values })
    }
}

impl Declaration {
    pub(super) fn check_names(&self) -> syn::Result<()> {
        if self.axes.is_empty() {
            return Err(syn::Error::new(
                self.name.span(),
                "the space has no axis\nhelp: add one, as in `rows: usize in [1, 2, 4],`",
            ));
        }
        let names: Vec<_> =
            self.parameters.iter().map(|(name, _)| name).chain(self.axes.iter().map(|axis| &axis.name)).collect();
        match (0..names.len()).find(|&index| names[..index].contains(&names[index])).map(|index| names[index]) {
            Some(name) => Err(syn::Error::new(
                name.span(),
                format!("`{name}` is already an axis or a parameter\nhelp: rename one of them"),
            )),
            None => Ok(()),
        }
    }
}
