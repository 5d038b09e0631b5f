//! Every kernel family against the CPU, on whole numbers, whose sums are exact in any order.

use einfold::cuda::{Device, Family, Strategy};
use einfold::cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
use einfold::half::{bf16, f16};
use einfold::{Element, Plan, conj_if, einsum, view_strided, view_strided_mut};
use ndarray::{Array1, Array2, ArrayD, array, aview1};
use num_complex::{Complex32, Complex64, c32, c64};
use proptest::prelude::{ProptestConfig, any, proptest};
use proptest::test_runner::RngSeed;

use crate::gpu::{device, is_real};
use crate::reference::{whole, whole_complex};

/// Choices that follow from a seed.
struct Dice(u64);

impl Dice {
    fn below(&mut self, count: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % count
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn shuffled<T>(&mut self, mut items: Vec<T>) -> Vec<T> {
        (1..items.len()).for_each(|last| items.swap(last, self.below(last + 1)));
        items
    }
}

trait Whole: Element {
    fn of(value: Complex64) -> Self;
}

macro_rules! wholes {
    ($($type:ty: $of:expr;)*) => {$(
        impl Whole for $type {
            fn of(value: Complex64) -> Self {
                $of(value.re, value.im)
            }
        }
    )*};
}

wholes! {
    f32: |re, _| re as f32;
    f64: |re, _| re;
    i32: |re, _| re as i32;
    i64: |re, _| re as i64;
    f16: |re, _| f16::from_f64(re);
    bf16: |re, _| bf16::from_f64(re);
    Complex32: |re, im| c32(re as f32, im as f32);
    Complex64: c64;
}

/// A tensor in a buffer that ends with its last element.
struct Strided<T> {
    buffer: Vec<T>,
    skipped: usize,
    shape: Vec<usize>,
    strides: Vec<isize>,
}

impl<T: Whole> Strided<T> {
    /// Row-major, or if it is `odd`, with gaps, reversed axes and an unaligned start. Unless it is `written`, an odd one
    /// may also reach an element twice, as a broadcast or a sliding window does.
    fn new(shape: &[usize], odd: bool, written: bool, dice: &mut Dice) -> Self {
        let (mut strides, mut next, mut length) = (vec![0; shape.len()], 1, 1);
        for (stride, &extent) in strides.iter_mut().zip(shape).rev() {
            next += if odd { dice.pick(&[0, 0, 0, 1, 4]) } else { 0 };
            let step = if odd && !written && dice.below(5) == 0 { dice.pick(&[0, 0, 1, 4]) } else { next };
            *stride = step as isize * if odd { dice.pick(&[1, 1, 1, -1]) } else { 1 };
            length += step * (extent - 1);
            next *= if step == next { extent } else { 1 };
        }
        let skipped = usize::from(odd) * dice.below(2);
        let buffer = whole_complex(&[skipped + length], dice.below(1000)).into_iter().map(T::of).collect();
        Self { buffer, skipped, shape: shape.to_vec(), strides }
    }
}

/// Compares a call with the CPU's, on the whole of the output's buffer. Returns the device's explanation.
fn check<T: Whole>(
    device: &Device,
    equation: &str,
    extent: &dyn Fn(char) -> usize,
    odd: bool,
    dice: &mut Dice,
) -> String {
    let shapes =
        equation.split_once("->").unwrap().0.split(',').map(|term| term.chars().map(extent).collect::<Vec<_>>());
    let plan = Plan::new(&equation.parse().unwrap(), &shapes.collect::<Vec<_>>()).unwrap();
    let tensors: Vec<_> = plan.shapes().iter().map(|shape| Strided::<T>::new(shape, odd, false, dice)).collect();
    let mut out = Strided::<T>::new(plan.output_shape(), odd, true, dice);
    let [alpha, beta] =
        dice.pick(&[[c64(1, 0), c64(0, 0)], [c64(1, 0), c64(1, 0)], [c64(2, -1), c64(-1, 2)]]).map(T::of);
    let conjugated: Vec<_> = tensors.iter().map(|_| dice.below(2) == 1).collect();

    let upload = |it: &Strided<T>| device.upload(&aview1(&it.buffer)).unwrap();
    let (buffers, written): (Vec<_>, _) = (tensors.iter().map(upload).collect(), upload(&out));
    let (mut on_host, mut on_device) = (Vec::new(), Vec::new());
    for ((it, buffer), conjugated) in tensors.iter().zip(&buffers).zip(conjugated) {
        on_host.push(conj_if(conjugated, view_strided(&it.buffer[it.skipped..], &it.shape[..], &it.strides).unwrap()));
        let address = buffer.address() + (it.skipped * size_of::<T>()) as u64;
        // SAFETY: the host's view has just checked the layout.
        on_device.push(conj_if(conjugated, unsafe { device.view_raw(address, &it.shape[..], &it.strides) }.unwrap()));
    }
    let mut expected = view_strided_mut(&mut out.buffer[out.skipped..], &out.shape[..], &out.strides).unwrap();
    plan.accumulate(alpha, &on_host, beta, &mut expected).unwrap();
    let address = written.address() + (out.skipped * size_of::<T>()) as u64;
    // SAFETY: as above.
    let mut found = unsafe { device.view_raw_mut::<T, _>(address, &out.shape[..], &out.strides) }.unwrap();
    let explanation = format!("{:?} on {device:?}: {}", plan.shapes(), plan.on(device).explain(&on_device).unwrap());
    plan.accumulate(alpha, &on_device, beta, &mut found).unwrap_or_else(|error| panic!("{error}: {explanation}"));
    assert!(written.download().unwrap().to_vec() == out.buffer, "{explanation}");
    explanation
}

type Check = fn(&Device, &str, &dyn Fn(char) -> usize, bool, &mut Dice) -> String;

const CHECKS: [Check; 8] = [
    check::<f32>,
    check::<f64>,
    check::<Complex32>,
    check::<Complex64>,
    check::<f16>,
    check::<bf16>,
    check::<i32>,
    check::<i64>,
];

fn tile(family: Family, [rows, columns, depth]: [usize; 3], warps: usize, split: usize) -> Strategy {
    Strategy { family, rows, columns, depth, warps, lanes: 1, split }
}

/// Runs a strategy on matrix products in every layout, at sizes around its tile.
fn check_edges(device: &Device, strategy: Strategy, check: Check) {
    let (forced, Strategy { rows, columns, depth, .. }) = (device.with_strategy(strategy).unwrap(), strategy);
    let cases = [
        ("ik,kj->ij", [rows, columns, depth]),
        ("ki,jk->ji", [rows + 8, columns + 8, 5 * depth + 8]),
        ("ik,jk->ij", [rows + 1, columns - 1, 2 * depth - 1]),
        ("ki,kj->ji", [3, 2, 1]),
    ];
    for (seed, (equation, extents)) in cases.into_iter().enumerate() {
        let explanation =
            check(&forced, equation, &|label| extents[label as usize - 'i' as usize], false, &mut Dice(seed as u64));
        assert!(explanation.contains(&format!(" {strategy}")), "{explanation}");
    }
}

#[test]
fn plain_tiles_agree_at_their_edges_in_every_type() {
    let device = device();
    for (capability, check) in [75, 90].into_iter().flat_map(|capability| CHECKS.map(|check| (capability, check))) {
        check_edges(&device.with_capability(capability).unwrap(), tile(Family::Tiled, [32, 16, 8], 4, 1), check);
    }
    check_edges(&device, tile(Family::Tiled, [128, 64, 16], 4, 0), check::<f32>);
}

#[test]
fn tensor_cores_agree_at_their_edges_in_every_type_that_they_have() {
    let device = device().with_tf32();
    for (capability, checks) in [(75, &CHECKS[4..5]), (80, &CHECKS[..6]), (90, &CHECKS[1..5])] {
        for (&check, sizes) in checks.iter().flat_map(|check| [(check, [32, 16, 16]), (check, [64, 32, 16])]) {
            if capability <= device.capability() {
                check_edges(&device.with_capability(capability).unwrap(), tile(Family::Tensor, sizes, 4, 1), check);
            }
        }
    }
}

#[test]
fn transposes_reductions_and_tiny_batches_agree_in_every_type() {
    let (device, extent) = (device(), |label| match label {
        'b' => 131,
        'm' => 36,
        'n' => 40,
        'l' => 2500,
        _ => 3,
    });
    let equations =
        ["mn->nm", "bim->mib", "mm->m", "mbm->b", "li->i", "il->i", "l,l->", "bij,bjk->bik", "ijb,jb->ib", "m,n->nm"];
    for (seed, (check, equation)) in CHECKS.into_iter().flat_map(|check| equations.map(|it| (check, it))).enumerate() {
        check(&device, equation, &extent, false, &mut Dice(seed as u64));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, max_shrink_iters: 0, ..ProptestConfig::default() })]

    #[test]
    fn any_strategy_agrees_on_any_step(seed in any::<u64>()) {
        static STRATEGIES: std::sync::LazyLock<Vec<Strategy>> =
            std::sync::LazyLock::new(|| Strategy::space(None).unwrap().points().unwrap().collect());
        let dice = &mut Dice(seed);
        let (mut terms, mut extents, mut room) = ([Vec::new(), Vec::new(), Vec::new()], Vec::new(), 30_000);
        for label in ('a'..='g').take(1 + dice.below(7)) {
            let holders = dice.pick(&[0b011, 0b011, 0b101, 0b101, 0b110, 0b110, 0b111, 0b111, 0b001, 0b010]);
            terms.iter_mut().enumerate().filter(|(term, _)| holders >> term & 1 == 1).for_each(|(_, term)| term.push(label));
            let extent = dice.pick(&[1, 2, 3, 4, 5, 8, 12, 16, 17, 24, 40, 65, 264]).min(room);
            room /= extent;
            // A diagonal.
            if holders & 1 == 1 && extent <= 5 && dice.below(8) == 0 {
                terms[0].push(label);
            }
            extents.push(extent);
        }
        let [a, b, out] = terms.map(|term| dice.shuffled(term).into_iter().collect::<String>());
        let equation = match dice.below(5) {
            0 => format!("{a}->{}", out.replace(|label| !a.contains(label), "")),
            _ => format!("{a},{b}->{out}"),
        };
        let family = dice.pick(&[Family::Direct, Family::Tiled, Family::Tensor]);
        let small = |it: &Strategy| it.family == family && it.rows * it.columns * it.depth <= 1 << 16;
        let strategy = dice.pick(&STRATEGIES.iter().copied().filter(small).collect::<Vec<_>>());
        let device = device().with_tf32().with_capability(dice.pick(&[75, 80, 90])).unwrap();
        let device = if dice.below(8) == 0 { device } else { device.with_strategy(strategy).unwrap() };
        dice.pick(&CHECKS)(&device, &equation, &|label| extents[label as usize - 'a' as usize], dice.below(2) == 1, dice);
    }
}

/// A direct and a tiled kernel, and the tensor cores where they apply, on the oldest target and on the device's own.
fn each_family() -> Vec<Device> {
    let direct = Strategy { family: Family::Direct, rows: 4, columns: 2, depth: 8, warps: 8, lanes: 4, split: 1 };
    let strategies = [direct, tile(Family::Tiled, [32, 16, 8], 4, 1), tile(Family::Tensor, [32, 16, 16], 4, 0)];
    let on = |capability| strategies.map(|it| device().with_capability(capability).unwrap().with_strategy(it).unwrap());
    [on(75), on(u32::MAX)].concat()
}

#[test]
fn mixed_storage_is_widened_exactly_and_rounded_once() {
    let (a, b) = (whole_complex(&[35, 40], 1), whole_complex(&[40, 12], 2));
    macro_rules! check {
        ($($a:ty, $b:ty => $out:ty, $compute:ty;)*) => {$(
            let (a, b) = (a.mapv(<$a>::of), b.mapv(|it| <$b>::of(it * 37.0)));
            let call = einsum!("ij,jk->ik").mixed::<$out, $compute>();
            let expected = call.eval((&a, &b)).unwrap();
            for device in each_family() {
                let found = call.eval((device.upload(&a).unwrap(), device.upload(&b).unwrap())).unwrap();
                assert_eq!(found.download().unwrap(), expected, "{} on {device:?}", stringify!($a, $b));
            }
        )*};
    }
    check!(f16, bf16 => bf16, f32;);
    check!(bf16, f32 => f16, f64;);
    check!(f32, Complex32 => Complex32, Complex64;);
    check!(i32, i64 => i32, i64;);
    check!(i32, f16 => Complex64, Complex64;);

    // Rounded to `f32` first, each would be a tie, and go down.
    let above_ties = array![1.0 + 2_f64.powi(-11) + 2_f64.powi(-40), 1.0 + 2_f64.powi(-8) + 2_f64.powi(-40), f64::NAN];
    for device in [device(), device().with_capability(75).unwrap()] {
        let x = (device.upload(&above_ties).unwrap(),);
        assert_eq!(
            einsum!("i->i").mixed::<f16, f64>().eval(&x).unwrap().download().unwrap()[0].to_f32(),
            1.0 + 1.0 / 1024.0
        );
        let rounded = einsum!("i->i").mixed::<bf16, f64>().eval(&x).unwrap().download().unwrap();
        assert!(rounded[1].to_f32() == 1.0 + 1.0 / 128.0 && rounded[2].is_nan());
    }
}

#[test]
fn a_nan_or_an_infinity_reaches_only_its_own_outputs() {
    let (mut a, mut b) = (Array2::<f64>::ones((37, 1)), Array2::<f64>::ones((19, 11)));
    (a[[36, 0]], b[[18, 10]], b[[0, 3]]) = (f64::INFINITY, f64::NAN, f64::INFINITY);
    let expected = einsum!("ik,kj->ij", a.broadcast((37, 19)).unwrap(), b).unwrap();
    for device in each_family() {
        let [a, b] = [&a, &b].map(|it| device.upload(it).unwrap());
        let mut found = device.upload(&Array2::from_elem((37, 11), f64::NAN)).unwrap();
        einsum!("ik,kj->ij")
            .accumulate(1.0, (device.view_strided(&a, (37, 19), &[1, 0]).unwrap(), &b), 0.0, &mut found)
            .unwrap();
        assert_eq!(format!("{:?}", found.download().unwrap().as_slice()), format!("{:?}", expected.as_slice()));
    }
}

#[test]
fn f32_keeps_its_bits_unless_tf32_is_asked_for() {
    let (device, fine) =
        (device().with_strategy(tile(Family::Tensor, [32, 16, 16], 4, 0)).unwrap(), 1.0 + 1.0 / 8192.0);
    let (a, identity) = (Array2::from_elem((32, 16), fine), Array2::<f32>::eye(16));
    let operands = (device.upload(&a).unwrap(), device.upload(&identity).unwrap());
    let product = |device: &Device| einsum!("ij,jk->ik").on(device).eval(&operands).unwrap().download().unwrap();
    assert_eq!(product(&device), a);
    assert_eq!(product(&device.with_tf32())[[5, 5]], if device.capability() >= 80 { 1.0 } else { fine });
}

#[test]
fn long_sums_are_added_in_levels() {
    let one_thread = Strategy { family: Family::Direct, rows: 1, columns: 1, depth: 32, warps: 8, lanes: 1, split: 0 };
    let (tenths, ones) = (Array1::from_elem(1 << 17, 0.1_f32), Array1::from_elem(8192, f16::ONE));
    // In one run the error would be 1e-3.
    for device in [device(), device().with_strategy(one_thread).unwrap()] {
        let sum = einsum!("i->", device.upload(&tenths).unwrap()).unwrap().download().unwrap()[[]];
        assert!((sum / 13107.2 - 1.0).abs() < 3e-5, "{sum}");
        let ones = device.upload(&ones).unwrap();
        assert_eq!(einsum!("i,i->", ones, ones).unwrap().download().unwrap()[[]].to_f32(), 8192.0);
    }
}

#[test]
fn a_large_output_is_not_copied_for_each_piece_of_a_long_sum() {
    let direct = Strategy { family: Family::Direct, rows: 1, columns: 1, depth: 32, warps: 8, lanes: 1, split: 0 };
    let cases = [(direct, 256, 1, 2100), (tile(Family::Tiled, [64, 8, 64], 4, 0), 1, 3, 16_400)];
    // The interpreter would take ten seconds over the second.
    for (strategy, rows, columns, terms) in cases.into_iter().take(if is_real() { 2 } else { 1 }) {
        let device = device().with_strategy(strategy).unwrap();
        let processors = device.stream().context().attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT).unwrap();
        // Each batch is one tile, and the operands are sliding windows of one signal.
        let batches = 8 * processors as usize;
        let signal = whole(&[batches + rows + 3 * terms], 1).mapv(|it| it as f32).into_flat();
        let (on_device, call) = (device.upload(&signal).unwrap(), einsum!("bik,bjk->bij"));
        let layouts = [([batches, rows, terms], [1, 1, 1]), ([batches, columns, terms], [1, 5, 2])];
        let host = layouts.map(|(shape, strides)| view_strided(signal.as_slice().unwrap(), shape, &strides).unwrap());
        let views = layouts.map(|(shape, strides)| device.view_strided(&on_device, shape, &strides).unwrap());
        let mut expected = ndarray::Array3::from_elem((batches, rows, columns), 5.0);
        let mut found = device.upload(&expected).unwrap();
        call.accumulate(2.0, host, 3.0, &mut expected).unwrap();
        call.accumulate(2.0, &views, 3.0, &mut found).unwrap();
        assert_eq!(found.download().unwrap(), expected);
        assert_eq!(device.workspace_bytes(), 4 * expected.len(), "{}", call.on(&device).explain(&views).unwrap());
    }
}

#[test]
fn offsets_past_2_to_the_31_elements_are_right() {
    const PITCH: usize = (1 << 26) + (1 << 23);
    let (device, half) =
        (device(), |it: ArrayD<f64>| it.mapv(f16::from_f64).into_dimensionality::<ndarray::Ix2>().unwrap());
    let (a, b) = (half(whole(&[34, 24], 1)), half(whole(&[24, 16], 2)));
    // SAFETY: only elements that have been written are read.
    let buffer = unsafe { device.stream().alloc::<u16>(33 * PITCH + 48) }.unwrap();
    let (address, _used) = einfold::cudarc::driver::DevicePtr::device_ptr(&buffer, device.stream());
    let (expected, near) =
        (einsum!("ik,kj->ij", a, b).unwrap(), (device.upload(&a).unwrap(), device.upload(&b).unwrap()));
    for (device, pitch) in each_family().iter().zip([1, -1].into_iter().cycle().map(|sign| sign * PITCH as isize)) {
        let [mut far, mut out] = [(0, 24), (64, 16)].map(|(bytes, columns)| {
            // SAFETY: both lie in the buffer, in different columns.
            unsafe { device.view_raw_mut::<f16, _>(address + bytes, (34, columns), &[pitch, 1]) }.unwrap()
        });
        einsum!("ik->ik").eval_into((&near.0,), &mut far).unwrap();
        einsum!("ik,kj->ij").eval_into((&far, &near.1), &mut out).unwrap();
        assert_eq!(out.download().unwrap(), expected);
        let mut last_row = [0_u16; 16];
        device.stream().memcpy_dtoh(&buffer.slice(33 * PITCH + 32..), &mut last_row).unwrap();
        device.synchronize().unwrap();
        assert_eq!(last_row.map(f16::from_bits).to_vec(), expected.row(if pitch > 0 { 33 } else { 0 }).to_vec());
    }
}
