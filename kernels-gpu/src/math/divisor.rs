/// Integer division by a number that the host knows, as a multiplication. It cannot trap, unlike `/`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Divisor {
    value: u64,
    /// `(2^64 - 1) / value`: the quotient that it gives is at most 1 too small.
    reciprocal: u64,
}

/// The upper half of a product. In a loop, `ptxas` miscompiles the wide multiplication that rustc would write for it.
#[inline(always)]
pub fn high_product(a: u32, b: u32) -> u32 {
    crate::gpu::per_target!(
        ptx: crate::gpu::ptx_value!("mul.hi.u32 {}, {}, {};", reg32, a, b),
        host: ((u64::from(a) * u64::from(b)) >> 32) as u32,
    )
}

impl Divisor {
    /// A divisor of 0 is taken as 1: there is then nothing to index.
    pub fn new(value: usize) -> Self {
        let value = value.max(1) as u64;
        Self { value, reciprocal: u64::MAX / value }
    }

    #[inline(always)]
    pub fn get(self) -> usize {
        self.value as usize
    }

    #[inline(always)]
    pub fn div_rem(self, number: usize) -> (usize, usize) {
        let quotient = ((number as u128 * self.reciprocal as u128) >> 64) as u64;
        let remainder = number as u64 - quotient * self.value;
        let short = remainder >= self.value;
        ((quotient + short as u64) as usize, (remainder - if short { self.value } else { 0 }) as usize)
    }

    /// Cheaper on the GPU. The divisor must fit 32 bits too.
    #[inline(always)]
    pub fn div_rem32(self, number: u32) -> (u32, u32) {
        let value = self.value as u32;
        let quotient = high_product(number, (self.reciprocal >> 32) as u32);
        let remainder = number - quotient * value;
        let short = remainder >= value;
        (quotient + short as u32, remainder - if short { value } else { 0 })
    }
}

#[cfg(test)]
mod tests {
    use super::Divisor;

    #[test]
    fn agrees_with_hardware_division() {
        let edges = [1, 2, 3, 7, 255, 256, 641, 65_535, 65_537, (1 << 31) - 1, 1 << 31, u32::MAX - 1, u32::MAX];
        for divisor in edges {
            for number in edges.into_iter().chain([0, divisor - 1, divisor.wrapping_mul(3)]) {
                let fast = Divisor::new(divisor as usize);
                assert_eq!(fast.div_rem32(number), (number / divisor, number % divisor));
                let wide = number as usize * 0xffff_fff1;
                assert_eq!(fast.div_rem(wide), (wide / divisor as usize, wide % divisor as usize));
            }
        }
    }
}
