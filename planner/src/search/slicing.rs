//! The choice of labels to slice.

use super::Limit;
use crate::{MemoryError, Network, Path};

/// Slices the label that is on the most elements of intermediates, until the path fits.
pub(super) fn fit(network: &Network, mut path: Path, limit: Limit, max_overhead: f64) -> Result<Path, MemoryError> {
    let bytes = |path: &Path| path.peak_elements()?.checked_mul(limit.element_bytes);
    let unsliced_bytes = bytes(&path);
    let mut error =
        MemoryError { limit_bytes: limit.bytes, max_overhead, needed_bytes: unsliced_bytes, unsliced_bytes };
    while bytes(&path).ok_or_else(|| error.clone())? > limit.bytes {
        let mut loads = vec![0.0; network.extents().len()];
        for step in network.slice(path.sliced()).steps(path.steps()).take(path.steps().len() - 1) {
            step.labels.iter().for_each(|&label| loads[label] += step.cost.written.0 as f64);
        }
        let label = (0..loads.len()).max_by(|&a, &b| loads[a].total_cmp(&loads[b])).filter(|&it| loads[it] > 0.0);
        path = label
            .and_then(|label| Path::from_steps(network, path.steps(), &[path.sliced(), &[label]].concat()).ok())
            .filter(|path| path.overhead() <= max_overhead)
            .ok_or_else(|| error.clone())?;
        error.needed_bytes = error.needed_bytes.min(bytes(&path));
    }
    Ok(path)
}
