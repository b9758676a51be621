//! The GPU's forward pass, from rows in memory or straight from a hash grid.

use super::block;
use super::chain::{Chain, PADDED_ROWS, TILES, Way, input_paths, own_row, read_input};
use crate::gpu::form::{self, Form, has_path};
use crate::gpu::{thread, warp};
use crate::hashgrid::Grid;
use crate::kernel::Kernel;
use crate::math::half::pack_f16;
use crate::matrix::{Access, Format, Matrix, Slot};

const ENCODES: u32 = 1 << 17;
const KEEPS: u32 = 1 << 18;
/// A warp asks the cache for the rows this far on, so that the warp that gets those need not wait for memory.
const LOOK_AHEAD: u32 = 1 << 16;
/// The lane with the same columns of the neighbouring row.
const ROW_PARTNER: u32 = 4;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Inference {
    pub chain: Chain,
    /// Optional: it gives the input, for as many points as there are rows.
    pub grid: Grid,
    /// `[rows, inputs]`: the input. With a grid it is of f16, and written if the masks are.
    pub x: Matrix,
    /// `[rows, outputs]`.
    pub y: Matrix,
}

/// For a width of `B` blocks.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Forward<const B: usize>(pub Inference);

impl<const B: usize> Kernel for Forward<B> {
    const THREADS: u32 = (PADDED_ROWS / (16 * TILES)) as u32 * warp::SIZE;
    const RESIDENT_BLOCKS: u32 = if B == 8 { 2 } else { 4 };
    /// Only the forms with four features or more, or for old cards, spill.
    const SPILL_BYTES: u32 = 64;

    fn form(&self) -> Form {
        let Inference { chain, grid, x, y } = &self.0;
        let source = match grid.points.is_present() {
            true => ENCODES | grid.paths() | grid.table.paths(Slot::Table),
            false => input_paths(x),
        };
        let keeps = u32::from(chain.masks.is_present()) * KEEPS;
        Form { paths: chain.paths() | keeps | source | y.paths(Slot::Written), variant: 0 }
    }

    fn blocks(&self) -> usize {
        (self.0.chain.rows as usize).div_ceil(PADDED_ROWS)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let Inference { chain, grid, x, y } = &self.0;
        let network = &chain.network;
        let first_tile = thread::global_idx(Self::THREADS as usize) as u32 / warp::SIZE * TILES as u32;
        let levels = if has_path(ENCODES) { grid.deal_levels() } else { Default::default() };
        if !has_path(ENCODES) {
            x.prefetch(Access::of(Slot::Read), 16 * first_tile + warp::lane_id() + LOOK_AHEAD);
        }
        // SAFETY: whole warps stay together, the tiles are this warp's, and rows past the last are not written.
        unsafe {
            let hidden = chain.run::<B, TILES>(
                Way::Forth,
                first_tile,
                network.hidden_layers,
                #[inline(always)]
                |term| {
                    if !has_path(ENCODES) {
                        return read_input(chain, x, first_tile, term);
                    }
                    let column = 16 * term + block::own_column();
                    let mut halves = [[0; 2]; 2 * TILES];
                    for slot in 0..form::opaque(2 * TILES as u32) {
                        let row = own_row(first_tile, slot as usize);
                        let quad = grid.encode_quad(levels, row, ROW_PARTNER, column);
                        halves =
                            [halves[1], halves[2], halves[3], [pack_f16(quad[0], quad[1]), pack_f16(quad[2], quad[3])]];
                        if has_path(KEEPS) && row < chain.rows {
                            x.write(x.access(Format::F16), row, column, quad);
                        }
                    }
                    [block::of_rows(halves[0], halves[1]), block::of_rows(halves[2], halves[3])]
                },
                #[inline(always)]
                |layer, hidden| {
                    if has_path(KEEPS) {
                        chain.write_masks(first_tile, layer, hidden);
                    }
                },
            );
            for result in 0..network.rows(network.hidden_layers) / 16 {
                let mut sums =
                    chain.product(Way::Forth, network.hidden_layers, &hidden, result, chain.output_offsets(result));
                network.activation.apply_all(sums.as_flattened_mut().as_flattened_mut());
                for slot in 0..2 * TILES {
                    let (row, values) = (own_row(form::opaque(first_tile), slot), sums[slot / 2][slot % 2]);
                    if row < chain.rows {
                        y.write(Access::of(Slot::Written), row, 16 * result + block::own_column(), values);
                    }
                }
            }
        }
    }

    fn tasks(&self) -> usize {
        0
    }

    unsafe fn cpu(&self, _: usize) {}
}
