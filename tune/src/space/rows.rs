//! A space that is given as a list of its points.

use std::fmt::Debug;
use std::sync::Arc;

use super::listing::{Listing, MAX_LISTED};
use super::{Axis, Domain, PointSet, Space};
use crate::Error;

/// How an axis that a point lacks prints.
pub(crate) const ABSENT: &str = "(absent)";

impl<V: Clone + Debug + Ord + Send + Sync + 'static> Space<Vec<V>> {
    /// The space of exactly these points, each with one value for each name. A repeated row counts once.
    ///
    /// ```
    /// let space = einfold::tune::Space::from_rows(&["rows", "columns"], [vec![4, 8], vec![8, 4], vec![4, 8]])?;
    /// assert_eq!(space.count(), Some(2));
    /// # Ok::<(), einfold::tune::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no rows or more than 10,000,000, a row has another length, or a name is repeated.
    pub fn from_rows(names: &[impl AsRef<str>], rows: impl IntoIterator<Item = Vec<V>>) -> Result<Self, Error> {
        Self::listed(names, rows, |value| Some(format!("{value:?}")))
    }

    /// `label` gives `None` for what stands for a lacking axis.
    fn listed(
        names: &[impl AsRef<str>],
        rows: impl IntoIterator<Item = Vec<V>>,
        label: fn(&V) -> Option<String>,
    ) -> Result<Self, Error> {
        let rows: Vec<_> = rows.into_iter().take(MAX_LISTED + 1).collect();
        Error::require(rows.len() <= MAX_LISTED, "a list of rows", "must have at most 10,000,000")?;
        if rows.is_empty() {
            return Err(Error::EmptySpace { cause: "it has no rows".into() });
        }
        if let Some(wrong) = rows.iter().position(|row| row.len() != names.len()) {
            Error::check_length(&format!("row {wrong}"), names.len(), rows[wrong].len())?;
        }
        let (mut axes, mut columns) = (Vec::<Axis>::new(), Vec::new());
        for (index, name) in names.iter().map(AsRef::as_ref).enumerate() {
            if axes.iter().any(|axis| axis.name == name) {
                return Err(Error::Axis { axis: name.into(), problem: "is named twice".into() });
            }
            let values: Vec<V> = rows
                .iter()
                .map(|row| &row[index])
                .collect::<std::collections::BTreeSet<_>>()
                .into_iter()
                .cloned()
                .collect();
            axes.push(Axis::discrete(
                name,
                values.iter().map(|value| label(value).unwrap_or_else(|| ABSENT.into())).collect(),
            )?);
            columns.push(values);
        }

        let columns: Arc<[Vec<V>]> = columns.into();
        let values = Arc::clone(&columns);
        let locate = move |row: &Vec<V>| {
            let find = |(axis, column): (usize, &Vec<V>)| {
                column.binary_search(row.get(axis).filter(|_| row.len() == values.len())?).ok()
            };
            values.iter().enumerate().map(|it| find(it).map_or(f64::NAN, |index| index as f64)).collect::<Vec<_>>()
        };
        let tied: Vec<_> = (0..axes.len()).collect();
        let (mut listing, mut feasible) = (Listing::new(&axes, &tied), PointSet::default());
        for point in rows.iter().map(&locate).filter(|point| feasible.insert(point)) {
            listing.iter_mut().for_each(|listing| listing.push(&point));
        }
        let holds = Box::new(move |depth: usize, point: &[f64]| depth < point.len() || feasible.contains(point));
        Ok(Self {
            domain: Arc::new(Domain { axes, tied, free: Vec::new(), listing, holds, conditions: String::new() }),
            build: Arc::new(move |point| {
                columns.iter().zip(point).map(|(column, &it)| column[it as usize].clone()).collect()
            }),
            locate: Arc::new(locate),
        })
    }
}

impl<V: Clone + Debug + Ord + Send + Sync + 'static> Space<Vec<Option<V>>> {
    /// As [`from_rows`](Space::from_rows), where a point may lack an axis. Lacking one is not a value that padding covers.
    ///
    /// # Errors
    /// As for [`from_rows`](Space::from_rows).
    pub fn from_partial_rows(
        names: &[impl AsRef<str>],
        rows: impl IntoIterator<Item = Vec<Option<V>>>,
    ) -> Result<Self, Error> {
        Self::listed(names, rows, |value| value.as_ref().map(|value| format!("{value:?}")))
    }
}
