//! Turns the views of a map into a row axis, outer axes and chunks.

use std::cmp::Reverse;

use gradiance_kernels::buffer::Write;
use gradiance_kernels::gpu::warp;
use gradiance_kernels::map::{Access, CPU_CHUNK, MAX_INPUTS, MAX_OUTPUTS, OUTER_AXES, Operand, THREADS, Tiling};
use gradiance_kernels::math::Divisor;

use super::arg::Arg;
use crate::device::ScalarType;
use crate::error::limit;
use crate::tensor::RawView;
use crate::{Result, Shape};

/// Inputs first, then outputs.
const OPERANDS: usize = MAX_INPUTS + MAX_OUTPUTS;
/// A shorter axis wastes most of a warp or a tile as the row.
const MIN_ROW_LEN: usize = 16;

/// What the plan must know of the map and its device.
pub(super) struct Signature {
    pub op: &'static str,
    pub on_gpu: bool,
    pub inputs: usize,
    pub items: usize,
    /// It works on single scalars, so the lanes of wider elements are one more axis.
    pub on_scalars: bool,
}

#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    /// In bytes.
    strides: [usize; OPERANDS],
}

const UNIT_AXIS: Axis = Axis { len: 1, strides: [0; OPERANDS] };

/// One present argument.
struct Member<'s, 'a> {
    slot: usize,
    view: &'s RawView<'a>,
    write: Write,
    /// An output that is smaller than the shape. It is written as partial sums, with dense strides.
    summed: bool,
    /// Scalars in the map's value.
    lanes: usize,
}

impl Member<'_, '_> {
    fn value_bytes(&self) -> usize {
        self.lanes * if self.summed { size_of::<f32>() } else { self.view.kind.bytes() }
    }

    /// Its stride along the first axis that it is summed over, or along any that it is not.
    fn stride(&self, axis: &Axis) -> usize {
        if self.summed && axis.strides[self.slot] == 0 { self.partial_bytes() } else { axis.strides[self.slot] }
    }

    fn partial_bytes(&self) -> usize {
        self.view.scalar_count() * size_of::<f32>()
    }
}

pub(super) struct Plan {
    tiling: Tiling,
    operands: [Operand; OPERANDS],
    /// Outer axes beyond the kernel's, which take a launch for each index.
    looped: Vec<Axis>,
}

/// Gives room for this many partial sums of an output, which are then to be added up and written so.
type PartialSums<'s, 'a> = &'s mut dyn FnMut(RawView<'a>, Write, usize) -> Result<*mut u8>;

impl Plan {
    pub fn new<'s, 'a>(
        signature: Signature,
        shape: Shape,
        inputs: &'s [Arg<'a>],
        outputs: &'s [Arg<'a>],
        partial_sums: PartialSums<'_, 'a>,
    ) -> Result<Self> {
        let args = (0..)
            .zip(inputs)
            .chain((MAX_INPUTS..).zip(outputs))
            .filter_map(|(slot, arg)| Some((slot, arg.view.as_ref()?, arg.write)));
        let lane_axis = if signature.on_scalars {
            args.clone().map(|(_, view, _)| view.layout.width).max().unwrap_or(1)
        } else {
            1
        };
        let member = |(slot, view, write): (usize, &'s RawView<'a>, Write)| {
            let summed = slot >= MAX_INPUTS && (view.shape() != shape || view.layout.width < lane_axis);
            Member { slot, view, write, summed, lanes: if signature.on_scalars { 1 } else { view.layout.width } }
        };
        let mut members = Vec::with_capacity(inputs.len() + outputs.len());
        members.extend(args.map(member));

        let mut outer = merged_axes(&members, shape, lane_axis);
        let mut row = take_row(&mut outer, &members);
        let wanted = members.iter().any(|member| member.slot >= MAX_INPUTS);
        if shape.count() == 0 || !wanted {
            row.len = 0;
        }
        if outer.len() > OUTER_AXES {
            outer.sort_by_key(|axis| Reverse(axis.len));
        }
        outer.resize(outer.len().max(OUTER_AXES), UNIT_AXIS);
        let tiling = tiling(&signature, &members, &row, &outer[..OUTER_AXES])?;

        let mut operands = [Operand::ABSENT; OPERANDS];
        for member in &members {
            let slot = member.slot;
            let mut operand = Operand { start: member.view.start(), access: Access::Plain, ..Operand::ABSENT };
            if member.summed {
                // Each summed axis gets a stride of whole copies of the target, so the partials are a dense matrix.
                let mut copies = usize::from(row.len > 0);
                if row.strides[slot] == 0 {
                    (operand.access, row.strides[slot]) = (Access::ChunkSum, member.partial_bytes());
                    copies = row.len.div_ceil(tiling.chunk_len as usize);
                }
                for axis in outer.iter_mut().filter(|axis| axis.strides[slot] == 0) {
                    axis.strides[slot] = copies.saturating_mul(member.partial_bytes());
                    copies *= axis.len;
                }
                operand.start = partial_sums(*member.view, member.write, copies)?;
            }
            let aligned = |bytes: usize| bytes.is_multiple_of(member.value_bytes());
            let wide = match member.lanes {
                2 | 4 => {
                    aligned(operand.start.addr()) && outer.iter().chain([&row]).all(|axis| aligned(axis.strides[slot]))
                }
                3 => row.strides[slot] == member.value_bytes() && 1 << tiling.group_shift >= warp::SIZE,
                _ => false,
            };
            // Partial sums are f32, whatever their total is.
            match if member.summed { ScalarType::F32 } else { member.view.kind } {
                ScalarType::Bf16 => (operand.access, operand.widen) = (Access::Half, 16),
                ScalarType::F16 => (operand.access, operand.is_f16) = (Access::Half, true),
                ScalarType::F32 | ScalarType::I32 | ScalarType::U8 => {
                    if member.write == Write::Add && !member.summed {
                        operand.access = if wide { Access::WideAdd } else { Access::Add };
                    } else if wide && operand.access == Access::Plain {
                        operand.access = Access::Wide;
                    }
                }
            }
            operand.step = row.strides[slot] as u32;
            operand.outer_strides = std::array::from_fn(|axis| outer[axis].strides[slot]);
            operands[slot] = operand;
        }
        Ok(Self { tiling, operands, looped: outer.split_off(OUTER_AXES) })
    }

    #[allow(clippy::type_complexity, reason = "the fields of a `MapKernel`, less its type")]
    pub fn launches(
        &self,
        launch: &mut dyn FnMut(Tiling, [Operand; MAX_INPUTS], [Operand; MAX_OUTPUTS]) -> Result<()>,
    ) -> Result<()> {
        let launches = if self.tiling.chunks == 0 { 0 } else { self.looped.iter().map(|axis| axis.len).product() };
        (0..launches).try_for_each(|mut number: usize| {
            let mut operands = self.operands;
            for axis in &self.looped {
                for (operand, stride) in operands.iter_mut().zip(axis.strides) {
                    operand.start = operand.start.wrapping_add(number % axis.len * stride);
                }
                number /= axis.len;
            }
            launch(
                self.tiling,
                std::array::from_fn(|slot| operands[slot]),
                std::array::from_fn(|slot| operands[MAX_INPUTS + slot]),
            )
        })
    }
}

/// The axes longer than 1, fastest first, with neighbours merged wherever every operand allows it.
fn merged_axes(members: &[Member<'_, '_>], shape: Shape, lane_axis: usize) -> Vec<Axis> {
    let mut axes = Vec::with_capacity(OUTER_AXES.max(shape.len() + 1));
    axes.extend(shape.iter().chain([&lane_axis]).map(|&len| Axis { len, ..UNIT_AXIS }));
    for member in members {
        let own = member.view.shape();
        let width = member.view.layout.width;
        let strides = if member.summed { own.dense_strides(width) } else { member.view.layout.strides };
        let own_axes = own.iter().zip(strides.iter()).chain([(&width, &1)]);
        for (axis, (&size, &stride)) in axes.iter_mut().zip(own_axes) {
            axis.strides[member.slot] =
                if size == 1 { 0 } else { stride.wrapping_mul(member.value_bytes() / member.lanes) };
        }
    }
    axes.retain(|axis| axis.len > 1);
    axes.reverse();
    // Follow the memory order of a full-sized output, or else of a full-sized input.
    if let Some(lead) = members.iter().rev().find(|member| axes.iter().all(|axis| axis.strides[member.slot] != 0)) {
        axes.sort_by_key(|axis| axis.strides[lead.slot]);
    }
    axes.dedup_by(|slower, faster| {
        let merges =
            slower.strides.iter().zip(faster.strides).all(|(&slow, fast)| slow == fast.wrapping_mul(faster.len));
        faster.len *= if merges { slower.len } else { 1 };
        merges
    });
    axes
}

/// Removes the fastest axis that is long enough, or else the longest. Its strides must fit 32 bits.
fn take_row(axes: &mut Vec<Axis>, members: &[Member<'_, '_>]) -> Axis {
    let fits = |axis: &Axis| members.iter().all(|member| u32::try_from(member.stride(axis)).is_ok());
    let best =
        (0..axes.len()).filter(|&axis| fits(&axes[axis])).min_by_key(|&axis| Reverse(axes[axis].len.min(MIN_ROW_LEN)));
    best.map_or(UNIT_AXIS, |axis| axes.remove(axis))
}

fn tiling(signature: &Signature, members: &[Member<'_, '_>], row: &Axis, outer: &[Axis]) -> Result<Tiling> {
    let rows: usize = outer.iter().map(|axis| axis.len).product();
    let gaps = members.iter().any(|member| row.strides[member.slot] > member.value_bytes());
    let repeats = members
        .iter()
        .any(|member| member.slot < MAX_INPUTS && row.strides[member.slot] != 0 && outer[0].strides[member.slot] == 0);
    // Whole blocks make the fewest partial sums. Warps waste less of a short row, and share sectors across rows.
    let group = if row.len >= 8 * THREADS as usize * signature.items && !gaps {
        THREADS as usize
    } else {
        row.len.div_ceil(signature.items).max(row.len.min(8)).next_power_of_two().min(warp::SIZE as usize)
    };
    let chunk_len = if signature.on_gpu { group * signature.items } else { CPU_CHUNK };
    let row_chunks = row.len.div_ceil(chunk_len);
    let chunks =
        limit(signature.op, "the number of chunks of work", rows as u128 * row_chunks as u128, i32::MAX as usize)?;
    let rows_first = gaps || (repeats && rows <= 64);
    let whole_blocks = group == THREADS as usize;
    let deep = outer[1].len > 1;
    // The path for whole chunks indexes the words of a row, and strides between rows, in 32 bits.
    let fits = |member: &Member<'_, '_>| u32::try_from(member.stride(&outer[0])).is_ok();
    let narrow = row.len <= 1 << 30 && members.iter().all(fits);
    Ok(Tiling {
        whole_chunks: if whole_blocks && !deep && narrow { (row.len / chunk_len) as u32 } else { 0 },
        plain_inputs: members.iter().filter(|member| member.slot < MAX_INPUTS && !member.view.kind.is_narrow()).count()
            == signature.inputs,
        block_sums: whole_blocks && members.iter().any(|member| member.summed && row.strides[member.slot] == 0),
        row_len: row.len,
        fastest: Divisor::new(if rows_first { rows } else { row_chunks }),
        outer: [Divisor::new(outer[0].len), Divisor::new(outer[1].len)],
        chunk_len: chunk_len as u32,
        chunks: chunks as u32,
        group_shift: group.ilog2(),
        rows_first,
        deep,
    })
}
