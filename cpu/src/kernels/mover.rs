//! One move of a whole block, as the transfers that make it up.
//!
//! A transfer that converts or streams can neither transpose nor update. Where a move needs that too, it passes through
//! a *staging* buffer, which has the compute type and the axis order of the stored tensor.

use einfold_ir::{Axes, Axis, Beta, Scalar, Update};

use super::isa::Routines;
use super::nest::{add, pace, sort_by_key};
use super::prefetch::Prefetcher;
use super::transfer::{Ends, FROM, Method, Route, TO, Transfer};
use crate::simd::{LINE, PIECE};

/// A box of elements to move.
#[derive(Clone)]
pub(crate) struct Region {
    pub(crate) loops: Axes<2>,
    pub(crate) start: [isize; 2],
    pub(crate) scalars: [Scalar; 2],
    /// The side that is in far memory.
    pub(crate) far: usize,
    /// For each side, whether a transpose should prefetch it.
    pub(crate) leads: [bool; 2],
    /// Whether the target should get streaming stores.
    pub(crate) streams: bool,
    /// Whether a whole piece can be read from the start of every contiguous run of the source, however short.
    pub(crate) may_overread: bool,
}

impl Region {
    /// Its route, if it may `shuffle` elements in registers.
    pub(crate) fn route(&self, routines: &Routines, shuffle: bool) -> Route {
        self.route_if(routines, shuffle, false)
    }

    /// The route that it takes when it overwrites.
    pub(crate) fn overwriting_route(&self, routines: &Routines) -> Route {
        self.route_if(routines, true, self.scalars[FROM] == self.scalars[TO] && !self.streams)
    }

    fn route_if(&self, routines: &Routines, shuffle: bool, overwrites: bool) -> Route {
        let shortest = shuffle.then_some(if self.may_overread { PIECE / 2 } else { PIECE });
        let ends =
            Ends { sizes: self.scalars.map(Scalar::size), lanes: routines.lanes, far: self.far, shortest, overwrites };
        Route::new(self.loops.clone(), self.start, ends)
    }

    /// Lets runs of two or three words, such as the coordinates of points, be transposed by reading a whole piece from
    /// each. It cuts off and returns the last slices, where such a read would pass the end of the source.
    pub(crate) fn peel(&mut self, routines: &Routines) -> Option<Self> {
        if self.scalars[FROM] != self.scalars[TO] || self.scalars[FROM].size() != 4 || self.streams {
            return None;
        }
        let (mut bytes, mut slowest) = (4, None);
        while let Some(index) = self.loops.iter().position(|it| it.extent > 1 && it.strides[FROM] == bytes) {
            (bytes, slowest) = (bytes * self.loops[index].extent as isize, Some(index));
        }
        let (slowest, it) = slowest.map(|index| (index, self.loops[index]))?;
        let slices = PIECE.div_ceil(it.strides[FROM] as usize);
        if it.extent < 4 * slices || it.strides[FROM] == 4 || self.route(routines, true).method != Method::Elements {
            return None;
        }
        let mut last = self.clone();
        (last.start, last.loops[slowest].extent) = (add(last.start, it.at(it.extent - slices)), slices);
        (self.may_overread, self.loops[slowest].extent) = (true, it.extent - slices);
        Some(last)
    }

    fn transfer(&self, routines: &Routines) -> Transfer {
        let route = self.route(routines, self.scalars[FROM] == self.scalars[TO]);
        routines.transfers.compile(route, self.scalars, self.leads[self.far])
    }

    /// The same move in two halves: into the staging buffer, which is laid out like the `stored` side, and out of it.
    fn staged(&self, stored: usize) -> [Self; 2] {
        let mut loops = self.loops.clone();
        sort_by_key(&mut loops, |it| pace(it.strides[stored]));
        let compute = self.scalars[1 - stored];
        let mut halves = [FROM, TO].map(|side| {
            let (mut start, mut scalars) = ([0; 2], [compute; 2]);
            (start[side], scalars[side]) = (self.start[side], self.scalars[side]);
            Self {
                loops: loops.clone(),
                start,
                scalars,
                far: side,
                leads: self.leads,
                streams: false,
                may_overread: false,
            }
        });
        let (mut bytes, mut staggers) = (compute.size(), 0);
        for (index, it) in loops.iter().enumerate() {
            if staggers < STAGGERS && stagger(bytes) > bytes {
                (bytes, staggers) = (stagger(bytes), staggers + 1);
            }
            halves[FROM].loops[index].strides[TO] = bytes as isize;
            halves[TO].loops[index].strides[FROM] = bytes as isize;
            bytes *= it.extent;
        }
        halves
    }

    fn reversed(&self) -> Self {
        fn swap<T>([from, to]: [T; 2]) -> [T; 2] {
            [to, from]
        }
        let loops = self.loops.iter().map(|it| Axis { strides: swap(it.strides), ..*it }).collect();
        let (start, scalars, leads) = (swap(self.start), swap(self.scalars), swap(self.leads));
        Self { loops, start, scalars, far: 1 - self.far, leads, ..*self }
    }
}

/// Pads a stride in a buffer. Rows a power of two apart would compete for the same few sets of the cache.
pub(crate) fn stagger(bytes: usize) -> usize {
    if bytes.is_multiple_of(8 * LINE) { bytes + LINE } else { bytes }
}

/// At most so many strides of the staging buffer are padded, each by at most an eighth.
const STAGGERS: usize = 2;

/// The size of a staging buffer for a block of so many bytes in the compute type.
pub(crate) fn staging_bytes(block: usize) -> usize {
    (0..STAGGERS).fold(block, |bytes, _| bytes + bytes / 8).next_multiple_of(LINE)
}

// The kinds of update under which a stage runs, as bits.
const OVERWRITING: u8 = 1;
const SCALING: u8 = 2;
const ADDING: u8 = 4;
const ALWAYS: u8 = OVERWRITING | SCALING | ADDING;

/// What a stage moves between.
#[derive(Clone, Copy)]
enum Leg {
    /// From the source to the target, under the update.
    Direct,
    /// From the source to the staging buffer, under the update.
    Stage,
    /// From the staging buffer to the target.
    Deliver,
    /// The target's old values to the staging buffer.
    Recall,
}

struct Stage {
    when: u8,
    leg: Leg,
    transfer: Transfer,
}

/// A compiled move. The default does nothing.
#[derive(Default)]
pub(crate) struct Mover {
    stages: Vec<Stage>,
    /// For the [`Prefetcher`].
    pub(crate) work: usize,
}

impl Mover {
    /// Adds a box to what it moves.
    pub(crate) fn add(&mut self, mut region: Region, routines: &Routines) {
        if let Some(last) = region.peel(routines) {
            self.push(ALWAYS, Leg::Direct, last.transfer(routines));
        }
        let [widens, narrows] = region.scalars.map(|scalar| scalar != routines.scalar);
        let method = || region.route(routines, true).method;
        let streaming = |region: &Region| routines.transfers.streaming(region.route(routines, true), routines.size);
        if narrows {
            let [arrange, convert] = region.staged(TO);
            let mut staged = ALWAYS;
            if matches!(method(), Method::Runs | Method::Elements) {
                self.push(OVERWRITING, Leg::Direct, region.transfer(routines));
                staged = SCALING | ADDING;
            }
            self.push(ADDING, Leg::Recall, convert.reversed().transfer(routines));
            self.push(staged, Leg::Stage, arrange.transfer(routines));
            self.push(staged, Leg::Deliver, convert.transfer(routines));
        } else if widens && method() == Method::Transpose {
            let [convert, arrange] = region.staged(FROM);
            self.push(ALWAYS, Leg::Stage, convert.transfer(routines));
            self.push(ALWAYS, Leg::Deliver, arrange.transfer(routines));
        } else if region.streams && method() == Method::Runs {
            self.push(OVERWRITING, Leg::Direct, streaming(&region));
            self.push(SCALING | ADDING, Leg::Direct, region.transfer(routines));
        } else if region.streams
            && let [arrange, stream] = region.staged(TO)
            // A target with gaps, or of one element, has no runs to stream.
            && stream.route(routines, true).method == Method::Runs
        {
            self.push(OVERWRITING | SCALING, Leg::Stage, arrange.transfer(routines));
            self.push(OVERWRITING | SCALING, Leg::Deliver, streaming(&stream));
            // Old values have to be fetched anyway, so streaming would gain nothing.
            self.push(ADDING, Leg::Direct, region.transfer(routines));
        } else if widens {
            self.push(ALWAYS, Leg::Direct, region.transfer(routines));
        } else {
            let route = region.overwriting_route(routines);
            let is_of_points = matches!(route.method, Method::Deinterleave | Method::Interleave);
            let transfer = routines.transfers.compile(route, region.scalars, region.leads[region.far]);
            self.push(if is_of_points { OVERWRITING } else { ALWAYS }, Leg::Direct, transfer);
            if is_of_points && region.far == TO {
                self.push(SCALING | ADDING, Leg::Direct, region.transfer(routines));
            }
        }
    }

    fn push(&mut self, when: u8, leg: Leg, transfer: Transfer) {
        self.work += if when & OVERWRITING != 0 { transfer.work } else { 0 };
        self.stages.reserve_exact(1);
        self.stages.push(Stage { when, leg, transfer });
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.stages.iter().map(|it| size_of::<Stage>() + it.transfer.heap_bytes()).sum()
    }

    /// # Safety
    /// The pointers are the block's first elements, and the two sides do not overlap. If the move converts or streams,
    /// `staging` has [`staging_bytes`]. `update` holds elements of the compute type, and is an overwrite if the move
    /// widens or its source is the far side. If it streams, [`fence`](super::transfer::stream::fence) follows.
    #[inline]
    pub(crate) unsafe fn run(
        &self,
        from: *const u8,
        to: *mut u8,
        update: &Update,
        staging: *mut u8,
        mut prefetcher: Option<&mut Prefetcher>,
    ) {
        let now = match update.beta {
            Beta::Zero if update.alpha.is_null() => OVERWRITING,
            Beta::Zero => SCALING,
            _ => ADDING,
        };
        for stage in self.stages.iter().filter(|it| it.when & now != 0) {
            let (from, to, update) = match stage.leg {
                Leg::Direct => (from, to, update),
                Leg::Stage => (from, staging, update),
                Leg::Deliver => (staging.cast_const(), to, &Update::OVERWRITE),
                Leg::Recall => (to.cast_const(), staging, &Update::OVERWRITE),
            };
            // SAFETY: passed on to the caller.
            unsafe { stage.transfer.run(from, to, update, prefetcher.as_deref_mut()) };
        }
    }
}
