//! `x = mean + σ·L·z` for a whole population.

use pulp::bytemuck::{self, Pod};

use crate::lower::PADDING;
use crate::{Error, Lower};

/// Turns standard normal variates into points of a multivariate normal distribution.
pub trait Sampler<T> {
    /// Sets each point `x` to `mean + sigma · factor · z`. `normals` and `points` hold one point after another.
    ///
    /// # Errors
    /// If the mean is not as long as the factor's order, or the other two are not the same whole number of points.
    fn sample(&mut self, mean: &[T], sigma: T, factor: &Lower<T>, normals: &[T], points: &mut [T])
    -> Result<(), Error>;
}

impl<T: Float> Lower<T> {
    /// For a [`Sampler`] with this factor: the number of points.
    ///
    /// # Errors
    /// If the lengths do not fit, as [`Sampler::sample`] says.
    pub fn count_points(&self, mean: &[T], normals: &[T], points: &[T]) -> Result<usize, Error> {
        let (order, length) = (self.order(), normals.len());
        Error::check_length("the mean", order, mean.len())?;
        Error::check_length("`normals`", length.checked_next_multiple_of(order).unwrap_or(0), length)?;
        Error::check_length("`points`", length, points.len())?;
        Ok(length.checked_div(order).unwrap_or(0))
    }
}

/// The [`Sampler`] for the CPU, with the widest vectors that it has.
///
/// ```
/// use einfold::tune::{Lower, Sampler, Simd};
///
/// let (factor, mut points) = (Lower::from_rows(2, &[1.0, 0.0, 2.0, 3.0])?, [0.0_f32; 4]);
/// Simd.sample(&[10.0, 20.0], 0.5, &factor, &[2.0, 0.0, 0.0, 2.0], &mut points)?;
/// assert_eq!(points, [11.0, 22.0, 10.0, 23.0]);
/// # Ok::<(), einfold::tune::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Simd;

impl<T: Float> Sampler<T> for Simd {
    fn sample(
        &mut self,
        mean: &[T],
        sigma: T,
        factor: &Lower<T>,
        normals: &[T],
        points: &mut [T],
    ) -> Result<(), Error> {
        if factor.count_points(mean, normals, points)? > 0 {
            T::dispatch(Job { mean, sigma, factor, normals, points });
        }
        Ok(())
    }
}

/// `f32` or `f64`.
pub trait Float: Lanes {}

pub trait Lanes: Pod + Default + From<u8> + std::ops::Add<Output = Self> + std::ops::Mul<Output = Self> {
    type Vector<S: pulp::Simd>: Pod;

    /// `sum + vector * factor`.
    fn add_product<S: pulp::Simd>(
        simd: S,
        sum: Self::Vector<S>,
        vector: Self::Vector<S>,
        factor: Self,
    ) -> Self::Vector<S>;

    /// Not generic, so that the kernel is compiled in this crate.
    fn dispatch(job: Job<'_, Self>);
}

macro_rules! floats {
    ($($type:ty: $vector:ident, $splat:ident, $mul_add:ident;)*) => {$(
        impl Float for $type {}

        impl Lanes for $type {
            type Vector<S: pulp::Simd> = S::$vector;

            #[inline(always)]
            fn add_product<S: pulp::Simd>(simd: S, sum: S::$vector, vector: S::$vector, factor: Self) -> S::$vector {
                simd.$mul_add(vector, simd.$splat(factor), sum)
            }

            fn dispatch(job: Job<'_, Self>) {
                pulp::Arch::new().dispatch(job);
            }
        }
    )*};
}

floats! {
    f32: f32s, splat_f32s, mul_add_e_f32s;
    f64: f64s, splat_f64s, mul_add_e_f64s;
}

pub struct Job<'a, T> {
    mean: &'a [T],
    sigma: T,
    factor: &'a Lower<T>,
    normals: &'a [T],
    points: &'a mut [T],
}

impl<T: Float> pulp::WithSimd for Job<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: pulp::Simd>(mut self, simd: S) {
        const POINTS: usize = 5;
        let (order, height) = (self.factor.order(), size_of::<[T::Vector<S>; 2]>() / size_of::<T>());
        const { assert!(size_of::<[T::Vector<S>; 2]>() <= PADDING * size_of::<T>()) };
        let count = self.normals.len() / order;
        for top in (0..order).step_by(height) {
            for tile in 0..count / POINTS {
                self.tile::<S, POINTS>(simd, top, height, tile * POINTS);
            }
            for point in count - count % POINTS..count {
                self.tile::<S, 1>(simd, top, height, point);
            }
        }
    }
}

impl<T: Float> Job<'_, T> {
    /// Two vectors of coordinates, from `top` down, of `N` points from `first` on.
    #[inline(always)]
    fn tile<S: pulp::Simd, const N: usize>(&mut self, simd: S, top: usize, height: usize, first: usize) {
        let order = self.factor.order();
        let bottom = order.min(top + height);
        let mut normals = [&self.normals[..bottom]; N];
        for (point, normals) in normals.iter_mut().enumerate() {
            *normals = &self.normals[(first + point) * order..][..bottom];
        }
        let mut sums: [[T::Vector<S>; 2]; N] = [bytemuck::Zeroable::zeroed(); N];
        for (j, column) in (0..bottom).zip(self.factor.padded().chunks_exact(self.factor.pitch())) {
            let vectors: [T::Vector<S>; 2] =
                bytemuck::pod_read_unaligned(bytemuck::cast_slice(&column[top..top + height]));
            for point in 0..N {
                for half in 0..2 {
                    sums[point][half] = T::add_product(simd, sums[point][half], vectors[half], normals[point][j]);
                }
            }
        }
        for (point, sums) in sums.into_iter().enumerate() {
            let coordinates = self.points[(first + point) * order..][top..bottom].iter_mut().zip(&self.mean[top..]);
            for ((x, &mean), &y) in coordinates.zip(bytemuck::cast_slice::<_, T>(&sums)) {
                *x = mean + self.sigma * y;
            }
        }
    }
}
