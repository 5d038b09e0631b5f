//! Search spaces: what can be tried, and designs that cover them.

mod axis;
mod domain;
mod latin;
mod listing;
mod padding;
mod rows;
mod values;

use std::fmt;
use std::sync::Arc;

use rand::SeedableRng;

use crate::{Error, Rng};
pub(crate) use axis::Axis;
pub use axis::{Interval, log_uniform, uniform};
pub(crate) use domain::{Domain, Point, PointSet, key_of};
use listing::Listing;
pub use values::Values;

type Build<C> = Arc<dyn Fn(&[f64]) -> C + Send + Sync>;

/// The feasible configurations of type `C`. It is never empty, and is cheap to clone.
///
/// [`search_space!`](crate::search_space) makes one, and so does [`Space::from_rows`].
///
/// ```
/// einfold::search_space! {
///     struct Tile {
///         rows: u32 in 1..=8,
///         columns: u32 in 1..=8,
///         where rows * columns <= 8,
///     }
/// }
///
/// let space = Tile::space()?;
/// assert_eq!(space.count(), Some(20));
///
/// let mut design = space.sample(3, 0);
/// let padding = space.lhs_pad(&design, 100, 0);
/// design.extend(padding.added);
/// assert!(padding.uncovered.is_empty() && (1..=8).all(|rows| design.iter().any(|tile| tile.rows == rows)));
/// # Ok::<(), einfold::tune::Error>(())
/// ```
pub struct Space<C> {
    pub(crate) domain: Arc<Domain>,
    pub(crate) build: Build<C>,
    /// Gives NaN for a value that is not on its axis.
    pub(crate) locate: Arc<dyn Fn(&C) -> Point + Send + Sync>,
}

/// What [`Space::lhs_pad`] found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Padding<C> {
    /// The points to add: feasible, distinct, and not in the design.
    pub added: Vec<C>,
    /// The names and printed values that still do not appear. In a space that is not listed, some may be infeasible.
    pub uncovered: Vec<(String, String)>,
}

impl<C> Space<C> {
    /// The number of feasible points, or `None` if an axis is continuous or there are too many to list.
    pub fn count(&self) -> Option<u64> {
        self.domain.count()
    }

    /// Every feasible point, or `None` if there is no [`count`](Self::count).
    pub fn points(&self) -> Option<impl ExactSizeIterator<Item = C>> {
        Some((0..self.count()? as usize).map(|index| (self.build)(&self.domain.nth(index as u64))))
    }

    /// The names of the axes.
    pub fn axes(&self) -> impl ExactSizeIterator<Item = &str> {
        self.domain.axes.iter().map(|axis| axis.name.as_str())
    }

    /// Whether a configuration's values are on their axes and meet the conditions.
    pub fn contains(&self, config: &C) -> bool {
        self.domain.contains(&(self.locate)(config))
    }

    /// `count` distinct feasible points, as Latin as the conditions allow and spread out. There are fewer if the space
    /// has no more, or they are too rare to be drawn, and never more than 10,000,000.
    pub fn sample(&self, count: usize, seed: u64) -> Vec<C> {
        self.domain.sample(count, &mut Rng::seed_from_u64(seed)).iter().map(|point| (self.build)(point)).collect()
    }

    /// At most `budget` points to add to a design, so that every value that a feasible point has on a discrete axis
    /// appears. Each covers as many missing values as a bounded search finds; `seed` breaks ties.
    pub fn lhs_pad(&self, design: &[C], budget: usize, seed: u64) -> Padding<C> {
        self.pad(design, &(0..self.domain.axes.len()).collect::<Vec<_>>(), budget, seed)
    }

    /// As [`lhs_pad`](Self::lhs_pad), for the values of the named axes only.
    ///
    /// # Errors
    /// If a name is not an axis's.
    pub fn lhs_pad_axes(&self, design: &[C], axes: &[&str], budget: usize, seed: u64) -> Result<Padding<C>, Error> {
        let find = |&name: &&str| {
            let problem = || format!("is not in the space, which has {}", self.axes().collect::<Vec<_>>().join(", "));
            self.axes().position(|it| it == name).ok_or_else(|| Error::axis(name, problem()))
        };
        Ok(self.pad(design, &axes.iter().map(find).collect::<Result<Vec<_>, _>>()?, budget, seed))
    }

    fn pad(&self, design: &[C], axes: &[usize], budget: usize, seed: u64) -> Padding<C> {
        let design: Vec<_> = design.iter().map(|config| (self.locate)(config)).collect();
        let (added, missing) = self.domain.pad(&design, axes, budget, &mut Rng::seed_from_u64(seed));
        let name = |(axis, value): (usize, usize)| {
            (self.domain.axes[axis].name.clone(), self.domain.axes[axis].labels[value].clone())
        };
        Padding {
            added: added.iter().map(|point| (self.build)(point)).collect(),
            uncovered: missing.into_iter().map(name).collect(),
        }
    }
}

impl<C> Clone for Space<C> {
    fn clone(&self) -> Self {
        Self { domain: Arc::clone(&self.domain), build: Arc::clone(&self.build), locate: Arc::clone(&self.locate) }
    }
}

impl<C> fmt::Debug for Space<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Space").field("axes", &self.axes().collect::<Vec<_>>()).field("count", &self.count()).finish()
    }
}

/// What `search_space!` has worked out.
pub struct Declaration {
    /// In the order of the fields.
    pub axes: Vec<Axis>,
    /// The axes that the conditions read, in the order in which they first do.
    pub tied: &'static [usize],
    /// The conditions as they were written.
    pub conditions: &'static str,
}

impl Declaration {
    /// Lists the space. `holds(depth, point)` tests the conditions that are due once so many tied axes are bound.
    ///
    /// # Errors
    /// If no feasible point is found.
    pub fn space<C>(
        self,
        holds: impl Fn(usize, &[f64]) -> bool + Send + Sync + 'static,
        build: impl Fn(&[f64]) -> C + Send + Sync + 'static,
        locate: impl Fn(&C) -> Point + Send + Sync + 'static,
    ) -> Result<Space<C>, Error> {
        let Self { axes, tied, conditions } = self;
        let listing = Listing::new(&axes, tied).and_then(|listing| listing.filled(axes.len(), &holds));
        let free = (0..axes.len()).filter(|axis| !tied.contains(axis)).collect();
        let domain =
            Domain { axes, tied: tied.to_vec(), free, listing, holds: Box::new(holds), conditions: conditions.into() };
        let cause = match &domain.listing {
            Some(listing) if listing.len() == 0 => "no point meets",
            None if domain.draw(&mut Rng::seed_from_u64(0), &mut { domain::MAX_DRAWS }).is_none() => {
                "2,000,000 draws found no point that meets"
            }
            _ => return Ok(Space { domain: Arc::new(domain), build: Arc::new(build), locate: Arc::new(locate) }),
        };
        Err(Error::EmptySpace { cause: format!("{cause} the conditions `{conditions}`") })
    }
}
