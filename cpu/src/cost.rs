//! A rough count of the cycles that a blocking takes on one core. It only has to rank strategies.
//!
//! The constants were set from timings on an AVX2 machine. The `strategies` example shows how well they rank.

use crate::Form;
use crate::blocking::Blocking;
use crate::geometry::Role;
use crate::packing::{Move, Packing, Part};
use crate::simd::LINE;
use crate::step::{A, B, OUT};
use crate::table::merge;
use crate::tile::Read;
use crate::transfer::{FROM, Method, TO};

/// What any move of a block costs, however small.
pub(crate) const MOVE_CYCLES: f64 = 80.0;

/// What a block costs beside its moves and tiles.
pub(crate) const BLOCK_CYCLES: f64 = 60.0;

pub(crate) fn cycles(blocking: &Blocking) -> f64 {
    let geometry = &blocking.geometry;
    let extents: Vec<_> = geometry.dims.iter().map(|dim| dim.block).collect();
    let part = &Packing::new(blocking).parts(&extents)[0];
    let blocks: f64 = geometry.dims.iter().map(|dim| dim.extent as f64 / dim.block as f64).product();
    let size = geometry.routines.size as f64;

    let mut work = blocks * BLOCK_CYCLES;
    work += match geometry.form {
        Form::Copy => geometry.bytes(OUT) / size * per_element(blocking, part, Move::COPY),
        _ => blocks * tiles(blocking, part),
    };
    let mut memory = 0.0;
    for (tensor, it) in [(A, Move::pack(A)), (B, Move::pack(B)), (OUT, Move::UNPACK)] {
        let visits = visits(blocking, tensor, blocks);
        let bytes = visits * blocking.bytes(tensor) as f64;
        if blocking.packed[tensor] {
            work += visits * MOVE_CYCLES + bytes / size * per_element(blocking, part, it);
        }
        if geometry.bytes(tensor) > blocking.blocks.middle_bytes as f64 {
            let traffic = bytes / size
                * geometry.stored[tensor].size() as f64
                * (1.0 + 2.0 * LINE as f64 / blocking.run_bytes(tensor) as f64)
                / 8.0;
            // Packing waits for memory, while a tile has arithmetic to get on with.
            memory += traffic;
            if blocking.packed[tensor] {
                work += 0.5 * traffic;
            } else if geometry.form != Form::Copy
                && geometry.vectors()[tensor]
                && !geometry.routines.budget.free_masks
                && blocking.lane_length() < geometry.routines.lanes
            {
                memory += 0.5 * traffic;
            }
        }
    }
    work.max(memory) + 0.3 * work.min(memory)
}

/// How many times a block of a tensor is brought in.
fn visits(blocking: &Blocking, tensor: usize, blocks: f64) -> f64 {
    let count = |role| blocking.count(role) as f64;
    let repeats = match tensor {
        _ if blocking.geometry.form == Form::Elementwise && tensor != OUT => 1.0,
        A if count(Role::Depth) == 1.0 => count(Role::Column),
        A => blocking.span as f64,
        B if count(Role::Depth) * count(Role::Column) == 1.0 => count(Role::Row),
        B => 1.0,
        _ if blocking.packed[OUT] || blocking.bytes(OUT) * blocking.span <= blocking.blocks.middle_bytes => {
            count(Role::Depth)
        }
        _ => 1.0,
    };
    (blocks / repeats).max(1.0)
}

fn per_element(blocking: &Blocking, part: &Part, it: Move) -> f64 {
    let load = part.load(it, blocking);
    let route = load.route(true);
    let routines = &blocking.geometry.routines;
    let (length, width) = (route.length(TO), routines.lanes);
    let partial = if length.is_multiple_of(width) || routines.budget.free_masks { 0.0 } else { 1.5 };
    let converts = load.scalars[FROM] != load.scalars[TO];
    let conversion = match route.method {
        _ if !converts => 0.0,
        Method::Transpose => 2.0 / width as f64,
        _ if length < width => 2.0,
        _ => 1.0 / width as f64,
    };
    conversion
        + match route.method {
            Method::Runs => (length.div_ceil(width) as f64 + 2.0 + partial) / length as f64,
            Method::Transpose => {
                let vectors = length.div_ceil(width) as f64 * (1.0 + (width as f64).sqrt() / 2.0) + partial;
                (vectors + 12.0 / route.length(FROM) as f64) / length as f64
            }
            Method::Elements => 1.2,
        }
}

/// The cycles of one block's tiles.
fn tiles(blocking: &Blocking, part: &Part) -> f64 {
    let geometry = &blocking.geometry;
    let (width, lanes) = (geometry.routines.lanes, blocking.lane_length());
    let count = |role| {
        let size = blocking.size(role);
        if role == geometry.lane_role() { size / lanes * lanes.div_ceil(width) } else { size }
    };
    let (rows, mut columns, mut repeats) = (count(Role::Row), count(Role::Column), count(Role::Batch));
    let partial = !lanes.is_multiple_of(width) && !geometry.overlaps(lanes);
    if partial && geometry.lane_role() == Role::Column {
        repeats *= columns / lanes.div_ceil(width);
        columns = lanes.div_ceil(width);
    }
    let steps = count(Role::Depth) as f64;
    let mut depth: Vec<_> = part.seen(Role::Depth).collect();
    merge(&mut depth);
    let inner = match geometry.form {
        Form::Dot => lanes.div_ceil(width),
        _ => depth.iter().map(|it| it.extent).max().unwrap_or(1),
    };

    let [height, across] = geometry.tile;
    let tiles = (rows.div_ceil(height) * columns.div_ceil(across)) as f64;
    let masked = if partial && !geometry.routines.budget.free_masks { 1.0 / lanes.div_ceil(width) as f64 } else { 0.0 };
    let per_sum = if geometry.form == Form::Dot { 4.0 } else { 1.5 + 2.0 * masked };
    let overhead = tiles * (12.0 + 5.0 * steps / inner as f64) + (rows * columns) as f64 * per_sum;
    let mut arithmetic = steps * geometry.step_cycles(rows, columns, geometry.tile) * (1.0 + 0.2 * masked);
    arithmetic +=
        steps * tiles * masked * 2.0 * if geometry.read() == Read::Element { 1 } else { height + across } as f64;
    if geometry.routines.budget.widens {
        // A partial vector of halves goes through memory.
        arithmetic += steps
            * tiles
            * (across as f64 + 25.0 * masked * if geometry.form == Form::Outer { 1.0 } else { across as f64 });
    }
    if geometry.read() == Read::Vector && blocking.bytes(B) > blocking.blocks.near_bytes {
        arithmetic *= 1.15;
    }

    // An operand that is read in place again and again must stay in cache, which a long stride along the depth spoils.
    for (operand, reuse) in [(A, columns.div_ceil(across)), (B, rows.div_ceil(height))] {
        let stride = depth.first().map_or(0, |it| it.strides[operand].unsigned_abs());
        if geometry.form != Form::Dot && stride >= LINE && !blocking.packed[operand] {
            let lines = if operand == A { rows.div_ceil(height) } else { columns.div_ceil(across) } as f64;
            let pages = steps * stride.min(4096) as f64 / 4096.0;
            let crowding = steps * (1 << stride.trailing_zeros().min(12)) as f64 / 4096.0;
            let miss = (pages / 64.0).min(1.5) + (crowding / 32.0).min(6.0);
            arithmetic += steps * lines * reuse as f64 * miss;
        }
    }
    repeats as f64 * (arithmetic + overhead)
}
