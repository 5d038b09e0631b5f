//! Every way to hand data over.

use einfold::{Error, ViewError, conj, einsum, view, view_mut, view_strided, view_strided_mut};
use ndarray::{ArcArray2, CowArray, array, s};
use num_complex::c64;

#[test]
fn a_shared_output_is_unshared_before_its_strides_are_read() -> Result<(), Error> {
    let whole = ArcArray2::<f64>::zeros((8, 8));
    let (mut corner, mut borrowed) =
        (whole.clone().slice_move(s![..2, ..2]), CowArray::from(whole.slice(s![..2, 2..4])));
    let a = array![[1.0, 2.0], [3.0, 4.0]];
    einsum!("ij->ji").eval_into((&a,), &mut corner)?;
    einsum!("ij->ji").eval_into((&a,), &mut borrowed)?;
    assert_eq!((corner.view(), borrowed.view(), whole.sum()), (a.t(), a.t(), 0.0));
    Ok(())
}

#[test]
fn interleaved_views_of_one_array_can_be_operand_and_output() -> Result<(), Error> {
    let mut data = ndarray::Array1::from_iter(0..40);
    let (even, mut odd) = data.multi_slice_mut((s![..;2], s![1..;2]));
    einsum!("i,i->i").eval_into((&even, &even), &mut odd)?;
    assert_eq!(data, ndarray::Array1::from_iter((0..40).map(|i| if i % 2 == 0 { i } else { (i - 1) * (i - 1) })));
    Ok(())
}

#[test]
fn slices_take_a_shape_and_strides() -> Result<(), Error> {
    let (data, mut out) = ([1, 2, 3, 4, 5, 6], [0; 7]);
    let (rows, columns) = (view(&data, [2, 3])?, view_strided(&data, vec![3, 2], &[1, 3])?);
    einsum!("ij,jk->ik").eval_into((rows, columns), &mut view_strided_mut(&mut out, (2, 2), &[-4, 2])?)?;
    assert_eq!(out, [32, 0, 77, 0, 14, 0, 32]);
    Ok(())
}

#[test]
fn a_view_that_does_not_fit_its_slice_is_refused() {
    let mut data = [0.0; 6];
    assert_eq!(view(&data, [2, 2]).unwrap_err().to_string(), "shape [2, 2] does not have the slice's 6 elements");
    assert!(matches!(view_mut(&mut data, [usize::MAX, 3]), Err(ViewError::Length { .. })));
    assert!(matches!(view_strided(&data, [2, 3], &[3]), Err(ViewError::StrideCount { .. })));
    for strides in [[4, 1], [-4, 1], [isize::MAX, 1], [isize::MIN, 1]] {
        assert!(matches!(view_strided(&data, [2, 3], &strides), Err(ViewError::OutOfBounds { .. })), "{strides:?}");
    }
    for strides in [[0, 1], [2, 1], [1, -1]] {
        assert!(view_strided(&data, [2, 3], &strides).is_ok());
        assert!(matches!(view_strided_mut(&mut data, [2, 3], &strides), Err(ViewError::Overlap { .. })), "{strides:?}");
    }
}

#[test]
fn families_mix_in_one_call() -> Result<(), Error> {
    let (rows, boxed, mut out) =
        (vec![[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], Box::new([[0.0, 1.0], [1.0, 0.0]]), vec![0.0; 3]);
    einsum!(",ni,ij,j->n").eval_into((2.0, &rows[..], &boxed, array![1.0, 10.0]), &mut out)?;
    assert_eq!(out, [24.0, 68.0, 112.0]);
    Ok(())
}

#[test]
fn conjugating_twice_changes_nothing() -> Result<(), Error> {
    let z = array![[c64(1, 2), c64(3, -4)]];
    assert_eq!(einsum!("ij->ji", conj(&z))?, array![[c64(1, -2)], [c64(3, 4)]]);
    assert_eq!(einsum!("ij->ij", conj(conj(&z)))?, z);
    Ok(())
}
