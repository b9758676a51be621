//! A stable radix sort of 32-bit keys with their values.

use gradiance_kernels::buffer::{Input, Output};
use gradiance_kernels::primitives::{Count, CountDigits, DIGIT_BITS, DIGITS, Pass, ScanRows, ScatterByDigit};

use crate::Result;
use crate::call::Call;

/// Keys, and a value for each.
#[derive(Clone, Copy)]
pub(crate) struct Pairs {
    pub keys: Output<u32>,
    pub values: Output<u32>,
}

impl Pairs {
    pub fn new(call: &mut Call<'_>, count: usize) -> Result<Self> {
        Ok(Self { keys: call.scratch(&[count])?, values: call.scratch(&[count])? })
    }
}

/// Room for a sort. Fill [`Sorter::unsorted`], sort, and read [`Sorter::sorted`].
#[derive(Clone, Copy)]
pub(crate) struct Sorter {
    pub sorted: Pairs,
    spare: Pairs,
    bits: u32,
    table: Output<u32>,
    totals: Output<u32>,
}

impl Sorter {
    /// Sorts by the low `bits` of the keys. The four buffers are equally long, and below 2³¹.
    pub fn new(call: &mut Call<'_>, bits: u32, sorted: Pairs, spare: Pairs) -> Result<Self> {
        let table = call.scratch(&[DIGITS, Count::exactly(sorted.keys.count()).most_tiles()])?;
        Ok(Self { sorted, spare, bits: bits.max(1), table, totals: call.scratch(&[DIGITS])? })
    }

    fn passes(&self) -> u32 {
        self.bits.div_ceil(DIGIT_BITS)
    }

    /// Where the pairs are while `passes` remain.
    fn buffers(&self, passes: u32) -> Pairs {
        if passes.is_multiple_of(2) { self.sorted } else { self.spare }
    }

    pub fn unsorted(&self) -> Pairs {
        self.buffers(self.passes())
    }

    /// Sorts as many pairs as the one word of `counted` says. No key may be `DROPPED`.
    ///
    /// # Safety
    /// The buffers must come from `call`, and those pairs have been written.
    pub unsafe fn sort(&self, call: &Call<'_>, counted: Input<u32>) -> Result<()> {
        // SAFETY: the caller's contract.
        (0..self.passes()).try_for_each(|pass| unsafe { self.pass(call, pass, counted, Output::ABSENT) })
    }

    /// Sorts all keys, with their places as values, and leaves out those that are `DROPPED`. The one word of `kept` gets
    /// the number of the others, unless there are no keys at all.
    ///
    /// # Safety
    /// The buffers must come from `call`, and all keys have been written.
    pub unsafe fn sort_places(&self, call: &Call<'_>, kept: Output<u32>) -> Result<()> {
        // SAFETY: the caller's contract; the first pass writes as many pairs as it counts.
        unsafe {
            self.pass(call, 0, Input::ABSENT, kept)?;
            (1..self.passes()).try_for_each(|pass| self.pass(call, pass, kept.as_input(), Output::ABSENT))
        }
    }

    /// With `kept`, the values are the keys' places.
    ///
    /// # Safety
    /// The buffers must come from `call`, and the passes before this one have run.
    unsafe fn pass(&self, call: &Call<'_>, index: u32, counted: Input<u32>, kept: Output<u32>) -> Result<()> {
        let Self { table, totals, .. } = *self;
        let source = self.buffers(self.passes() - index);
        let Pairs { keys: sorted_keys, values: sorted_values } = self.buffers(self.passes() - index - 1);
        let count = Count { most: sorted_keys.count(), actual: counted };
        // Even digits make for the longest runs in the scatter.
        let width = self.bits.div_ceil(self.passes());
        let shift = index * width;
        let pass = Pass { keys: source.keys.as_input(), count, shift, bits: width.min(self.bits - shift), table };
        let values = if kept.is_present() { Input::ABSENT } else { source.values.as_input() };
        // SAFETY: the caller's contract, and the table was made for this count.
        unsafe {
            call.launch(&CountDigits(pass))?;
            call.launch(&ScanRows { table, rows: 1 << pass.bits, count, totals })?;
            call.launch(&ScatterByDigit { pass, totals: totals.as_input(), values, sorted_keys, sorted_values, kept })
        }
    }
}
