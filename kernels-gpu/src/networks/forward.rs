//! The GPU's forward pass, from rows in memory or straight from a hash grid.

use super::block;
use super::chain::{Chain, PADDED_ROWS, Way, own_rows, read_input};
use crate::gpu::form::{self, Form, has_path};
use crate::gpu::{thread, warp};
use crate::hashgrid::Grid;
use crate::kernel::Kernel;
use crate::matrix::{Format, Matrix, Slot};

/// Two tiles halve the loads of weights, which would otherwise take longer than the products.
const TILES: usize = 2;
const ENCODES: u32 = 1 << 16;
/// The lane with the same columns of the neighbouring row.
const ROW_PARTNER: u32 = 4;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Inference {
    pub chain: Chain,
    /// Optional: it gives the input, for as many points as there are rows.
    pub grid: Grid,
    /// `[rows, inputs]`: the input. With a grid it is optional, of f16, and written.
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

    fn form(&self) -> Form {
        let Inference { grid, x, y, .. } = &self.0;
        let source = match grid.points.is_present() {
            true => ENCODES | grid.paths() | grid.table.format.paths(Slot::Table),
            false => x.format.paths(Slot::Read),
        };
        Form { paths: source | y.format.paths(Slot::Written), variant: 0 }
    }

    fn blocks(&self) -> usize {
        self.0.chain.rows.div_ceil(PADDED_ROWS)
    }

    #[inline(always)]
    unsafe fn gpu(&self) {
        let Inference { chain, grid, x, y } = &self.0;
        let network = &chain.network;
        let first_tile = thread::global_idx(Self::THREADS as usize) / warp::SIZE as usize * TILES;
        let levels = if has_path(ENCODES) { grid.deal_levels() } else { Default::default() };
        // SAFETY: whole warps stay together, the tiles are this warp's, and rows past the last are not written.
        unsafe {
            let hidden = chain.run::<B, TILES>(
                Way::Forth,
                first_tile,
                network.hidden_layers,
                chain.masks.is_present(),
                #[inline(always)]
                |term| {
                    if !has_path(ENCODES) {
                        return read_input(chain, x, first_tile, term);
                    }
                    let column = 16 * term + block::own_column();
                    let mut quads = [[0.0; 4]; 2 * TILES];
                    for slot in 0..form::opaque(2 * TILES as u32) {
                        let row = own_rows(first_tile)[0] + 8 * slot as usize;
                        quads = [quads[1], quads[2], quads[3], grid.encode_quad(levels, row, ROW_PARTNER, column)];
                        if x.is_present() && row < chain.rows {
                            x.write(Format::F16, row, column, quads[3]);
                        }
                    }
                    [block::rounded([quads[0], quads[1]]), block::rounded([quads[2], quads[3]])]
                },
            );
            for result in 0..network.rows(network.hidden_layers) / 16 {
                let mut sums = chain.product(Way::Forth, network.hidden_layers, &hidden, result);
                network.activation.apply_all(sums.as_flattened_mut().as_flattened_mut());
                for slot in 0..2 * TILES {
                    let (row, values) = (own_rows(first_tile + slot / 2)[slot % 2], sums[slot / 2][slot % 2]);
                    if row < chain.rows {
                        y.write(Format::of(Slot::Written), row, 16 * result + block::own_column(), values);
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
