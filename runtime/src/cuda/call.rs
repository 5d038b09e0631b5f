//! From a call on device tensors to enqueued launches. The program and its cache are the CPU's own.

use std::marker::PhantomData;

use einfold_cpu::Update;
use ndarray::Dimension;

use super::error::failed;
use super::{CudaError, Device, DeviceArray, Queue};
use crate::element::{Compute, cast};
use crate::execute::{Factors, Request, Tensors, enqueue};
use crate::lower::{Address, Program};
use crate::mode::{Allows, Mode, Receives};
use crate::operand::{Operand, Operands, Output, Visitor};
use crate::result::ResultRank;
use crate::route::{Evaluates, Gpu, Kernels, Updates};
use crate::site::{Accepts, Fills, Infers, Notation};
use crate::{Call, Element, Error, Plan, Unchecked, Uniform};

/// A [`Call`] that runs on one device: on its stream, and with its settings. See [`Call::on`].
pub struct DeviceCall<'a, E = Unchecked, M = Uniform> {
    request: Request<'a>,
    types: PhantomData<fn() -> (E, M)>,
}

impl<'a, E, M> Call<'a, E, M> {
    /// Runs on this device, whose context must hold all the tensors. Without it, a call runs on the device of its first
    /// operand, and one whose equation the compiler does not know cannot return a new array there.
    pub fn on(self, device: &'a Device) -> DeviceCall<'a, E, M> {
        DeviceCall { request: Request { device: Some(device), ..self.request }, types: PhantomData }
    }
}

impl Plan {
    /// The same as `call().on(device)`. See [`Call::on`].
    pub fn on<'a>(&'a self, device: &'a Device) -> DeviceCall<'a> {
        self.call().on(device)
    }
}

type NewArray<E, T> = Result<DeviceArray<T, <<E as Notation>::Rank as ResultRank>::Dim>, Error>;

impl<E: Notation, M> DeviceCall<'_, E, M> {
    /// As [`Call::eval`]. The result is a new row-major array on the device, also if it has no axes.
    ///
    /// # Errors
    /// Also if a tensor is not on the device, or the device fails.
    pub fn eval<L: Operands>(&self, operands: L) -> NewArray<E, M::Output>
    where
        E: Accepts<L::Shapes>,
        M: Mode<L::Elements> + Allows<L::Elements>,
    {
        self.request.eval_on_device::<M::Output, M::Compute, _>(&operands)
    }

    /// As [`Call::eval_into`].
    ///
    /// # Errors
    /// Also if a tensor is not on the device, or the device fails.
    pub fn eval_into<L: Operands, O>(&self, operands: L, output: &mut O) -> Result<(), Error>
    where
        M: Mode<L::Elements> + Allows<L::Elements>,
        O: Output + Receives<M::Output> + ?Sized,
        E: Accepts<L::Shapes> + Infers<L::Shapes> + Fills<E::Result, O::Shape>,
    {
        self.request.update_on_device(&operands, output, &Factors::<M::Compute>::OVERWRITE)
    }

    /// As [`Call::accumulate`].
    ///
    /// # Errors
    /// Also if a tensor is not on the device, or the device fails.
    pub fn accumulate<L: Operands, O>(
        &self,
        alpha: M::Factor,
        operands: L,
        beta: M::Factor,
        output: &mut O,
    ) -> Result<(), Error>
    where
        M: Mode<L::Elements> + Allows<L::Elements>,
        O: Output + Receives<M::Output> + ?Sized,
        E: Accepts<L::Shapes> + Infers<L::Shapes> + Fills<E::Result, O::Shape>,
    {
        self.request.update_on_device(&operands, output, &Factors::<M::Compute>::new(cast(alpha), cast(beta)))
    }

    /// As [`Call::explain`], with the device's kernels. Only the operands' types and layouts count, wherever they are.
    ///
    /// # Errors
    /// As for [`Call::explain`].
    pub fn explain<L: Operands>(&self, operands: L) -> Result<String, Error>
    where
        M: Mode<L::Elements> + Allows<L::Elements>,
    {
        self.request.explain::<M::Output, M::Compute>(&operands)
    }
}

impl<E, M> Clone for DeviceCall<'_, E, M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<E, M> Copy for DeviceCall<'_, E, M> {}

impl<E: Notation, M: Mode<L::Elements>, L: Operands> Evaluates<E, M, L> for Gpu {
    type Value = NewArray<E, M::Output>;

    fn eval(request: &Request<'_>, operands: &L) -> Self::Value {
        request.eval_on_device::<M::Output, M::Compute, _>(operands)
    }
}

impl<E: Infers<L::Shapes>, M: Mode<L::Elements>, L: Operands> Updates<E, M, L> for Gpu {
    fn update<O>(request: &Request<'_>, operands: &L, output: &mut O, factors: Factors<M::Compute>) -> Result<(), Error>
    where
        O: Output + ?Sized,
        E: Fills<E::Result, O::Shape>,
    {
        <Kernels as Updates<E, M, L>>::update(request, operands, output, factors)
    }
}

/// Finds the first tensor that is on a device. For tensors whose types say that they are not, it compiles to nothing.
#[derive(Default)]
struct Finding {
    passed: usize,
    found: Option<Device>,
}

impl Visitor for Finding {
    #[inline(always)]
    fn operand<O: Operand + ?Sized>(&mut self, tensor: &O) {
        if self.found.is_none() {
            self.found = tensor.device().cloned();
            self.passed += usize::from(self.found.is_none());
        }
    }
}

/// Refuses operands that the CPU cannot read.
#[inline(always)]
pub(crate) fn check_on_host(operands: &impl Operands) -> Result<(), Error> {
    let mut finding = Finding::default();
    operands.visit(&mut finding);
    finding.found.map_or(Ok(()), |_| Err(CudaError::NotOnHost { operand: finding.passed }.into()))
}

/// Lists the tensors' addresses, and checks where they are.
struct Listing<'a> {
    device: &'a Device,
    /// A table for [`Address`]. The output follows the operands until it is moved to its place.
    bases: Vec<*mut u8>,
    /// Devices of the same context with another stream.
    others: Vec<Device>,
    /// The first tensor that is elsewhere, and its device.
    misplaced: Option<(usize, Option<usize>)>,
}

impl Visitor for Listing<'_> {
    fn operand<O: Operand + ?Sized>(&mut self, tensor: &O) {
        match tensor.device() {
            Some(own) if self.others.iter().chain([self.device]).any(|it| it.stream() == own.stream()) => {}
            Some(own) if own.stream().context() == self.device.stream().context() => self.others.push(own.clone()),
            own => _ = self.misplaced.get_or_insert((self.bases.len() - Address::OPERANDS, own.map(Device::ordinal))),
        }
        self.bases.push(tensor.origin().cast_mut().cast());
    }
}

impl<'a> Listing<'a> {
    fn new<L: Operands, O: Operand + ?Sized>(device: &'a Device, tensors: &Tensors<'_, L, O>) -> Result<Self, Error> {
        let bases = vec![std::ptr::null_mut(); Address::OPERANDS];
        let mut listing = Self { device, bases, others: Vec::new(), misplaced: None };
        tensors.visit(&mut listing);
        let Some((index, found)) = listing.misplaced else { return Ok(listing) };
        let is_output = tensors.output.is_some() && Address::OPERANDS + index + 1 == listing.bases.len();
        let tensor = if is_output { "the output".into() } else { format!("operand {index}") };
        Err(CudaError::Misplaced { tensor, found, call: device.ordinal() }.into())
    }

    /// Enqueues a program after all that the tensors' own streams have, and before all that they get later.
    ///
    /// # Safety
    /// The program is for the device, these operands and the output at this address, which overlaps none of them.
    unsafe fn run(
        mut self,
        request: &Request<'_>,
        program: &Program,
        output: u64,
        update: &Update,
    ) -> Result<(), Error> {
        let (stream, failure) = (self.device.stream(), failed("order two streams"));
        self.others.iter().try_for_each(|other| stream.join(other.stream())).map_err(&failure)?;
        let enqueued = Queue::with(self.device, program.workspace_bytes, |queue| {
            for (slot, address) in
                [(Address::ZERO, queue.zero), (Address::OUTPUT, output), (Address::WORKSPACE, queue.workspace)]
            {
                self.bases[slot] = std::ptr::without_provenance_mut(address as usize);
            }
            // SAFETY: passed on to the caller.
            unsafe { enqueue(program, &self.bases, update, request, queue) };
        });
        enqueued.and(self.others.iter().try_for_each(|other| other.stream().join(stream)).map_err(&failure))
    }
}

impl Request<'_> {
    /// The device that was named, or else that of the first tensor that has one.
    #[inline(always)]
    pub(crate) fn find_device<L: Operands, O: Operand + ?Sized>(&self, tensors: &Tensors<'_, L, O>) -> Option<Device> {
        let mut finding = Finding { passed: 0, found: self.device.cloned() };
        tensors.visit(&mut finding);
        finding.found
    }

    fn eval_on_device<T: Element, C: Compute, D: Dimension>(
        &self,
        operands: &impl Operands,
    ) -> Result<DeviceArray<T, D>, Error> {
        let tensors = Tensors::without_output(operands);
        let Some(device) = self.find_device(&tensors) else {
            // Only an empty list has a device's type and no device, and every equation has a term.
            return Err(self.plan(&[]).expect_err("there are no operands"));
        };
        let (request, listing, mut shared) =
            (Request { device: Some(&device), ..*self }, Listing::new(&device, &tensors)?, None);
        let program = request.program(&tensors, request.options_for_new::<T, C>(), &mut shared)?;
        let mut shape = D::zeros(program.output_shape.len());
        shape.slice_mut().copy_from_slice(&program.output_shape);
        let result = DeviceArray::uninitialised(&device, "the result", shape)?;
        // SAFETY: the program is for these operands and a row-major result, all of whose elements it writes.
        unsafe { listing.run(&request, program, result.address(), &Update::OVERWRITE) }?;
        Ok(result)
    }

    /// For a call that names a device, or has a tensor on one.
    pub(crate) fn update_on_device<C: Compute, O: Output + ?Sized>(
        &self,
        operands: &impl Operands,
        output: &mut O,
        factors: &Factors<C>,
    ) -> Result<(), Error> {
        let address = output.origin_mut().addr() as u64;
        let tensors = Tensors { operands, output: Some(&*output) };
        let device = self.find_device(&tensors).expect("the caller has found it");
        let (request, listing, mut shared) =
            (Request { device: Some(&device), ..*self }, Listing::new(&device, &tensors)?, None);
        let program = request.program(&tensors, request.options_for_update(factors), &mut shared)?;
        // SAFETY: the program is for these operands and this output, which `Output` keeps apart from them.
        unsafe { listing.run(&request, program, address, &factors.update()) }
    }
}
