//! Non-negative least squares on the normal equations, by Lawson and Hanson's active sets.

/// Minimises `½ xᵀ·gram·x − target·x` over `x ≥ 0`, starting at `x`. `gram` is positive definite, in rows.
pub(crate) fn solve(gram: &[f64], target: &[f64], x: &mut [f64]) {
    let n = x.len();
    let mut free: Vec<usize> = (0..n).filter(|&i| x[i] > 0.0).collect();
    // It ends far sooner, unless rounding makes it cycle.
    for _ in 0..10 * n {
        let wanted = unconstrained(gram, target, &free);
        let blocked = free.iter().zip(&wanted).filter(|&(_, &it)| it <= 0.0);
        let steps = blocked.map(|(&i, it)| (if x[i] > 0.0 { x[i] / (x[i] - it) } else { 0.0 }, i));
        let block = steps.min_by(|a, b| a.0.total_cmp(&b.0));
        let step = block.map_or(1.0, |it| it.0);
        free.iter().zip(&wanted).for_each(|(&i, it)| x[i] = (x[i] + step * (it - x[i])).max(0.0));
        if let Some((_, bound)) = block {
            x[bound] = 0.0;
            free.retain(|&i| i != bound);
            continue;
        }
        let slope = |i: usize| (target[i] - dot(&gram[i * n..][..n], x)) / gram[i * n + i].sqrt();
        match (0..n).filter(|i| !free.contains(i)).map(|i| (slope(i), i)).max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((slope, i)) if slope > 1e-10 => free.push(i),
            _ => return,
        }
    }
}

/// The minimum over the `free` unknowns, by a Cholesky factor.
fn unconstrained(gram: &[f64], target: &[f64], free: &[usize]) -> Vec<f64> {
    let (n, m) = (target.len(), free.len());
    let (mut lower, mut x) = (vec![0.0; m * m], vec![0.0; m]);
    for i in 0..m {
        for j in 0..=i {
            let entry = gram[free[i] * n + free[j]];
            let rest = entry - dot(&lower[i * m..][..j], &lower[j * m..][..j]);
            lower[i * m + j] = if i == j { rest.max(1e-14 * entry).sqrt() } else { rest / lower[j * m + j] };
        }
        x[i] = (target[free[i]] - dot(&lower[i * m..][..i], &x)) / lower[i * m + i];
    }
    for i in (0..m).rev() {
        x[i] = (x[i] - (i + 1..m).map(|j| lower[j * m + i] * x[j]).sum::<f64>()) / lower[i * m + i];
    }
    x
}

#[inline]
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
