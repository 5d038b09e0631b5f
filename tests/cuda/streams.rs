//! Tensors of several streams, and cudarc's own buffers. The stand-in fails on any use that nothing orders.

use einfold::cuda::Device;
use einfold::cudarc::driver::CudaContext;
use einfold::einsum;
use ndarray::{Array2, array};

use crate::gpu::{device, is_real};

#[test]
fn views_take_cudarcs_buffers_on_the_users_stream() {
    let first = device();
    let stream = first.stream().context().new_stream().unwrap();
    let (own, mut sums) = (Device::on_stream(stream.clone()).unwrap(), stream.alloc_zeros::<f32>(4).unwrap());
    let (matrix, weights) = (
        stream.clone_htod(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0]).unwrap(),
        first.upload(&array![1.0_f32, 10.0]).unwrap(),
    );
    let (upside_down, mut tail) = (own.view_strided(&matrix, (2, 3), &[-3, 1]).unwrap(), sums.slice_mut(1..));
    einsum!("ij,i->j").eval_into((&upside_down, &weights), &mut own.view_mut(&mut tail, 3).unwrap()).unwrap();
    assert_eq!(stream.clone_dtoh(&sums).unwrap(), [0.0, 14.0, 25.0, 36.0]);
    assert_eq!(
        stream.clone_dtoh(&einsum!("ij->i", first.view(&matrix, (3, 2)).unwrap()).unwrap()).unwrap(),
        [3.0, 7.0, 11.0]
    );
}

/// On a real GPU, a missing wait shows only if the work is long.
#[test]
fn a_buffer_from_another_context_value_waits_for_the_call() {
    let (device, n) = (device(), if is_real() { 4096 } else { 8 });
    let stream = CudaContext::new(device.ordinal()).unwrap().new_stream().unwrap();
    let (a, mut out) =
        (device.upload(&Array2::<f64>::ones((n, n))).unwrap(), stream.alloc_zeros::<f64>(n * n).unwrap());
    einsum!("ij,jk->ik").eval_into((&a, &a), &mut device.view_mut(&mut out, (n, n)).unwrap()).unwrap();
    assert!(stream.clone_dtoh(&out).unwrap().iter().all(|&it| it == n as f64));
}

#[test]
fn an_array_can_be_dropped_on_a_new_thread() {
    let device = device();
    let array = device.zeros::<f32, _>(8).unwrap();
    std::thread::spawn(move || drop(array)).join().unwrap();
    device.synchronize().unwrap();
}

#[test]
fn every_way_from_one_stream_to_another_is_ordered() {
    let [own, foreign] = [device(), device()].map(|it| it.stream().context().clone());
    for context in [&own, &foreign] {
        let [first, second] = [&own, context].map(|it| Device::on_stream(it.new_stream().unwrap()).unwrap());
        let (copy, ones) = (einsum!("i->i"), first.upload(&array![1.0_f32, 1.0]).unwrap());
        // Each step uses what the one before left on the other stream, and frees it on that stream.
        let x = copy.on(&second).eval((copy.eval((&ones,)).unwrap(),)).unwrap();
        let mut y = copy.on(&first).eval((x,)).unwrap();
        copy.on(&second).accumulate(2.0, (&ones,), 1.0, &mut y).unwrap();
        let mut buffer = second.stream().alloc_zeros::<f32>(2).unwrap();
        copy.eval_into((y,), &mut first.view_mut(&mut buffer, 2).unwrap()).unwrap();
        let (mut z, mut sum) = (first.zeros::<f32, _>(2).unwrap(), first.zeros::<f32, _>(()).unwrap());
        second.stream().memcpy_htod(&[3.0, 3.0], &mut z).unwrap();
        copy.accumulate(1.0, (first.view(&buffer, 2).unwrap(),), 1.0, &mut z).unwrap();
        drop(buffer);
        einsum!("i->").eval_into((second.view(&z, 2).unwrap(),), &mut sum).unwrap();
        drop(z);
        assert_eq!(sum.download().unwrap()[[]], 12.0);
        second.synchronize().unwrap();
    }
}

/// cudarc records no events for a context value that has only its default stream.
#[test]
fn a_view_waits_for_a_buffer_that_has_no_events() {
    let own = Device::on_stream(device().stream().context().new_stream().unwrap()).unwrap();
    let buffer = device().stream().clone_htod(&[2.0_f32; 3]).unwrap();
    assert_eq!(einsum!("i->", own.view(&buffer, 3).unwrap()).unwrap().download().unwrap()[[]], 6.0);
}
