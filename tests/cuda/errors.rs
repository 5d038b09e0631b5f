//! What cannot run is an error that says why.

use einfold::cuda::{CudaError, Device};
use einfold::{Error, Plan, einsum};
use ndarray::array;

use crate::gpu::{device, is_real};

const CHILD: &str = "EINFOLD_TEST_CHILD";

/// A driver is loaded once for a process, so each faulty machine is one of its own.
#[test]
fn a_faulty_machine_is_named() {
    if let Ok(scenario) = std::env::var(CHILD) {
        if scenario != "no-driver" {
            is_real();
        }
        return println!("opened: {:?}", Device::open(0).map_err(|error| error.to_string()));
    }
    let mut scenarios = vec![("no-device", "there is no CUDA device 0: the driver sees 0")];
    if !is_real() {
        scenarios.push(("old-driver", "the driver is for CUDA 10.2, but 11.4 or later is needed"));
        scenarios.push(("61,4,48", "the compute capability is 6.1, but 7.5 or later is needed"));
        if !einfold_standin::is_real_driver_installed() {
            scenarios.push(("no-driver", "no CUDA driver is installed"));
        }
    }
    for (scenario, message) in scenarios {
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        child.args(["--exact", "errors::a_faulty_machine_is_named", "--nocapture"]).env("CUDA_VISIBLE_DEVICES", "");
        let output = child.env(CHILD, scenario).env(einfold_standin::SCENARIO, scenario).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && printed.contains(message), "{scenario}: {printed}");
    }
}

pub fn cause<T: std::fmt::Debug>(result: Result<T, Error>) -> CudaError {
    match result {
        Err(Error::Cuda(cause)) => cause,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_tensor_in_the_wrong_place_is_named_and_the_output_is_untouched() {
    let (device, host, dot) = (device(), array![1.0, 2.0], einsum!("i,i->i"));
    let (x, mut out, mut fixed) = (device.upload(&host).unwrap(), device.upload(&host).unwrap(), [7.0; 2]);
    let message = |result: Result<(), Error>| result.unwrap_err().to_string();
    assert_eq!(
        message(dot.eval_into((&x, &host), &mut out)),
        "operand 1 is in the host's memory, but the call runs on device 0"
    );
    assert!(message(dot.eval_into((&[1.0, 2.0], &[3.0, 4.0]), &mut out)).starts_with("operand 0 is in the host's"));
    assert!(message(dot.eval_into((&x, &x), &mut fixed)).starts_with("the output is in the host's"));
    assert!(message(einsum!("ij,i->i", vec![[1.0; 2]; 2], x).map(drop)).starts_with("operand 0 is in the host's"));
    assert_eq!((out.download().unwrap(), fixed), (host.clone(), [7.0; 2]));

    let plan = Plan::new(&"i,i->".parse().unwrap(), &[[2], [2]]).unwrap();
    assert_eq!(cause(plan.eval((&host, &x))), CudaError::NotOnHost { operand: 1 });
    assert_eq!(cause(plan.eval_scaled([&x, &x])), CudaError::NotOnHost { operand: 0 });
    assert!(matches!(einsum!("i,i->").eval(&[&x][..0]), Err(Error::Shape(_))));

    let count = Device::count().unwrap();
    assert_eq!(cause(Device::open(count)), CudaError::NoDevice { ordinal: count, count });
    if count > 1 {
        let second = Device::open(1).unwrap();
        let y = second.upload(&host).unwrap();
        assert_eq!(
            message(dot.eval_into((&x, &y), &mut out)),
            "operand 1 is in another context, on device 1, but the call runs on device 0"
        );
        assert!(matches!(cause(device.view(&y, 2)), CudaError::Misplaced { found: Some(1), .. }));
        assert_eq!(dot.eval((&y, &y)).unwrap().download().unwrap(), array![1.0, 4.0]);
    }
}

#[test]
fn a_view_that_does_not_fit_is_refused() {
    let device = device();
    let mut six = device.zeros::<f32, _>(6).unwrap();
    assert!(matches!(device.view(&six, (2, 4)), Err(Error::View(_))));
    assert!(matches!(device.view_strided(&six, (2, 3), &[4, 1]), Err(Error::View(_))));
    assert!(matches!(device.view_strided_mut(&mut six, (2, 3), &[1, 1]), Err(Error::View(_))));
    // SAFETY: it is never used.
    let misaligned = unsafe { device.view_raw::<f32, _>(six.address() + 2, 1, &[1]) };
    assert!(matches!(cause(misaligned), CudaError::Misaligned { .. }));
    assert_eq!(cause(Device::on_stream(device.stream().context().per_thread_stream())), CudaError::PerThreadStream);
}
