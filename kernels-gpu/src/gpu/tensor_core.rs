//! The tensor cores' product of f16 matrices, summed in f32.

use super::gpu_only;

/// `sums + left · right` for `left [16, 16]` and `right [16, 8]`, spread over the warp as PTX's `mma.m16n8k16` has it.
/// Lane `4 g + t` holds these, where a word is two neighbours along `k`:
///
/// | | Elements |
/// |---|---|
/// | `left` | `(g, 2t)`, `(g + 8, 2t)`, `(g, 2t + 8)`, `(g + 8, 2t + 8)` |
/// | `right` | `(2t, g)`, `(2t + 8, g)` |
/// | `sums` | `(g, 2t)`, `(g, 2t + 1)`, `(g + 8, 2t)`, `(g + 8, 2t + 1)` |
///
/// All 32 lanes must reach it together.
#[inline(always)]
pub fn multiply_add(left: [u32; 4], right: [u32; 2], sums: [f32; 4]) -> [f32; 4] {
    gpu_only!(
        ptx: {
            let [mut a, mut b, mut c, mut d] = sums;
            // SAFETY: the instructions only combine register values of the lanes of this warp.
            unsafe {
                core::arch::asm!(
                    "/*sm_90: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 \
                     {{{0},{1},{2},{3}}},{{{4},{5},{6},{7}}},{{{8},{9}}},{{{0},{1},{2},{3}}}; //*/ \
                     mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 \
                     {{{0},{1},{2},{3}}},{{{4},{5}}},{{{8}}},{{{0},{1},{2},{3}}}; \
                     mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 \
                     {{{0},{1},{2},{3}}},{{{6},{7}}},{{{9}}},{{{0},{1},{2},{3}}};",
                    inout(reg32) a, inout(reg32) b, inout(reg32) c, inout(reg32) d,
                    in(reg32) left[0], in(reg32) left[1], in(reg32) left[2], in(reg32) left[3],
                    in(reg32) right[0], in(reg32) right[1], options(nomem, nostack),
                );
            }
            [a, b, c, d]
        },
        emulated: emulator::exchange_words([left[0], left[1], left[2], left[3], right[0], right[1], 0, 0], |lanes| {
            let lane = super::warp::lane_id() as usize;
            let mut sums = sums;
            for (slot, sum) in sums.iter_mut().enumerate() {
                let column = 2 * (lane % 4) + slot % 2;
                for pair in 0..8 {
                    let a = crate::math::half::unpack_f16(lanes[lane / 4 * 4 + pair % 4][slot / 2 + pair / 4 * 2]);
                    let b = crate::math::half::unpack_f16(lanes[4 * column + pair % 4][4 + pair / 4]);
                    *sum += a[0] * b[0] + a[1] * b[1];
                }
            }
            sums
        }),
    )
}
