//! Where a call's equation and path come from.

use std::borrow::Cow;
use std::ops::Range;

use einfold_planner::{Equation, Term};

use super::cache::{Owner, Slots};
use crate::lower::Layout;
use crate::site::Site;
use crate::{Error, Plan};

#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Site(&'static Site),
    /// With the numbers of the first slice to run, and of the one after the last.
    Plan(&'a Plan, [u64; 2]),
    Text(&'a str),
}

impl<'a> Source<'a> {
    #[inline]
    pub(super) fn slots(self) -> Option<&'a Slots> {
        match self {
            Self::Site(site) => Some(&site.slots),
            Self::Plan(plan, _) => Some(&plan.slots),
            Self::Text(_) => None,
        }
    }

    pub(super) fn slices(self) -> Range<u64> {
        match self {
            Self::Plan(_, [start, end]) => start..end,
            Self::Site(_) | Self::Text(_) => 0..1,
        }
    }

    pub(super) fn owner<Text>(self, text: impl FnOnce(&'a str) -> Text) -> Owner<Text> {
        match self {
            Self::Site(site) => Owner::Site(std::ptr::from_ref(site).addr()),
            Self::Plan(plan, _) => Owner::Plan(plan.serial),
            Self::Text(equation) => Owner::Text(text(equation)),
        }
    }

    pub(crate) fn equation(self) -> Result<Cow<'a, Equation>, Error> {
        Ok(match self {
            Self::Site(site) => Cow::Owned(site.form.text.parse()?),
            Self::Plan(plan, _) => Cow::Borrowed(plan.equation()),
            Self::Text(text) => Cow::Owned(text.parse()?),
        })
    }

    /// The plan for operands of these shapes, given what [`equation`](Self::equation) returned.
    pub(crate) fn plan(self, equation: Cow<'_, Equation>, shapes: &[Vec<usize>]) -> Result<Cow<'a, Plan>, Error> {
        match self {
            Self::Site(site) => site.plan(equation.into_owned(), shapes).map(Cow::Owned),
            Self::Plan(plan, _) => plan.check(shapes).map(|()| Cow::Borrowed(plan)),
            Self::Text(_) => Plan::new(&equation, shapes).map(Cow::Owned),
        }
    }
}

/// Makes a matrix of one column a vector, if its term has one label.
pub(super) fn fit_column(layout: &mut Layout, term: &Term) {
    if layout.storage.column && term.labels.len() == 1 && term.ellipsis.is_none() {
        layout.axes.truncate(1);
    }
}
