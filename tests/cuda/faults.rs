//! The interpreter finds faults that are planted in real kernels. On a real GPU that is compute-sanitizer's job, and
//! these tests have nothing to do.

use einfold::cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use einfold::cudarc::nvrtc::Ptx;
use einfold::{cuda::Device, einsum};
use einfold_cpu::{Axis, Scalar, Step};
use einfold_ptx::{ENTRY, Family, Kernel, Problem, Strategy, Target, Variant};

use crate::gpu::{device, is_real};

/// Runs a product of 40 × 72 and 72 × 12 matrices, after `plant` has changed its lines. `a` has so many elements.
fn run(a: usize, plant: impl FnOnce(&mut Vec<String>)) -> Result<(), String> {
    let axes = [(40, [72, 0, 12]), (12, [0, 1, 1]), (72, [1, 12, 0])].map(|(extent, strides)| Axis { extent, strides });
    let strategy = Strategy { family: Family::Tiled, rows: 32, columns: 16, depth: 8, warps: 4, lanes: 1, split: 0 };
    let kernel =
        Kernel::new(&Problem::new(&Step::product(Scalar::F32, axes)), strategy, Target::GENERATIONS[2], |_| None);
    let module = kernel.unwrap().launches[0].0.module(Variant { aligned: [true; 3], ..Variant::default() });
    let mut lines: Vec<_> = module.ptx.lines().map(String::from).collect();
    plant(&mut lines);

    let stream = device().stream().clone();
    let buffers = [a, 72 * 12, 40 * 12].map(|length| stream.alloc_zeros::<f32>(length).unwrap());
    let loaded = stream.context().load_module(Ptx::from_src(lines.join("\n"))).map_err(|error| error.to_string())?;
    let function = loaded.load_function(ENTRY).unwrap();
    let mut launch = stream.launch_builder(&function);
    launch.arg(&buffers[0]).arg(&buffers[1]).arg(&buffers[2]).arg(&0_u64).arg(&0_u64).arg(&0_u64).arg(&0_u64);
    let (grid_dim, block_dim) = ((module.blocks, 1, 1), (module.threads, 1, 1));
    // SAFETY: the stand-in checks every access.
    let launched =
        unsafe { launch.launch(LaunchConfig { grid_dim, block_dim, shared_mem_bytes: module.shared_bytes }) };
    launched.map(drop).map_err(|error| error.to_string())
}

#[test]
fn each_planted_fault_is_found() {
    if is_real() || device().capability() < 90 {
        return;
    }
    let assert_found = |fault: &str, result: Result<(), String>| {
        assert!(result.as_ref().is_err_and(|it| it.contains(fault)), "{fault}: {result:?}")
    };
    let replace = |text: &'static str, occurrence: usize, by: &'static str| {
        move |lines: &mut Vec<String>| {
            *lines.iter_mut().filter(|line| line.contains(text)).nth(occurrence).unwrap() = by.into()
        }
    };
    assert_eq!(run(40 * 72, |_| {}), Ok(()));
    assert_found("out of bounds", run(40 * 72 - 1, |_| {}));
    assert_found("out of bounds", run(40 * 72, replace("ret;", 0, "st.shared.u32 [memory+1000000], 0;")));
    assert_found("misaligned", run(40 * 72, replace("ret;", 0, "ld.shared.v2.u32 {%r1, %r2}, [memory+4];")));
    assert_found("unknown instruction", run(40 * 72, replace("fma", 0, "ex2.approx.f32 %f1, %f1;")));
    assert_found("uninitialised read", run(40 * 72, replace("st.shared", 0, "")));
    assert_found("uninitialised register", run(40 * 72, replace("ld.shared", 0, "")));
    assert_found("race", run(40 * 72, replace("wait_group", 0, "cp.async.wait_group 3;")));
    assert_found("race", run(40 * 72, |lines| lines.iter_mut().for_each(|it| *it = it.replace("%ctaid.x", "0"))));
    for barrier in 0..4 {
        assert_found("race", run(40 * 72, replace("bar.sync", barrier, "")));
    }
}

#[test]
fn a_missing_wait_between_streams_is_found() {
    if is_real() {
        return;
    }
    // No other test waits for the whole of the second device.
    let context = CudaContext::new(1).unwrap();
    let [first, second] = [(); 2].map(|()| Device::on_stream(context.new_stream().unwrap()).unwrap());
    let zeros = first.zeros::<f32, _>(4).unwrap();
    // SAFETY: the stand-in has written them already.
    let unordered = unsafe { second.view_raw::<f32, _>(zeros.address(), 4, &[1]) }.unwrap();
    assert!(einsum!("i->", unordered).unwrap_err().to_string().contains("two streams"));
    first.synchronize().unwrap();
    assert_eq!(einsum!("i->", unordered).unwrap().download().unwrap()[[]], 0.0);
}
