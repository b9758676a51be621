//! Timing rows and reporting them.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use gradiance::{Device, Element, Result, Tensor};

const WARM_UPS: usize = 3;
const REPEATS: usize = 21;
const PASSES: [&str; 3] = ["fwd", "bwd", "fwd+bwd"];

pub struct Bench {
    pub device: Device,
    pub family: &'static str,
    filters: Vec<String>,
    copy_gbps: f64,
    rows: RefCell<Vec<String>>,
    pub(super) seed: Cell<u64>,
}

impl Bench {
    pub fn new(on_gpu: bool, filters: Vec<String>) -> Result<Self> {
        let device = if on_gpu { Device::cuda(0)? } else { Device::cpu() };
        let mut bench =
            Self { device, family: "", filters, copy_gbps: 0.0, rows: RefCell::default(), seed: Cell::new(1) };
        let floats = bench.scaled(1 << 28, 1 << 26);
        let source = bench.uniform::<f32>(&[floats], 0.0, 1.0)?;
        let mut target = bench.device.zeros([floats])?;
        bench.copy_gbps = (8 * floats) as f64 / bench.median_us(|| target.view_mut().copy_from(source.view()))? / 1e3;
        println!("{}: a copy moves {:.0} GB/s\n", bench.device.name(), bench.copy_gbps);
        println!("{:28}{:38}{:8}{:>11}{:>15}", "workload", "op", "pass", "µs", "share of copy");
        Ok(bench)
    }

    /// A size for the GPU, or a smaller one for the CPU.
    pub fn scaled<T>(&self, gpu: T, cpu: T) -> T {
        if self.device.is_gpu() { gpu } else { cpu }
    }

    pub fn selects(&self, workload: &str, op: &str, pass: &str) -> bool {
        let name = format!("{}/{workload}/{op}/{pass}", self.family);
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }

    /// Whether any row of these operators is selected, and so its inputs are worth building.
    pub fn wants(&self, workload: &str, ops: &[&str]) -> bool {
        ops.iter().any(|op| PASSES.iter().any(|pass| self.selects(workload, op, pass)))
    }

    /// A newly allocated tensor for `Grad::set` or `forward_into`, as the peers allocate theirs.
    pub fn fresh<T: Element>(&self, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        // SAFETY: rows only hand these to calls that overwrite them.
        unsafe { self.device.uninit(shape) }
    }

    fn median_us<R>(&self, mut work: impl FnMut() -> Result<R>) -> Result<f64> {
        let mut once = || self.device.time(|| work().map(|result| drop(std::hint::black_box(result))));
        let mut times = (0..WARM_UPS + REPEATS).map(|_| once()).collect::<Result<Vec<Duration>>>()?.split_off(WARM_UPS);
        times.sort();
        Ok(times[REPEATS / 2].as_secs_f64() * 1e6)
    }

    /// Times `work`, if the row is selected. `min_bytes` is the least that it must read and write.
    pub fn row<R>(
        &self,
        workload: &str,
        op: &str,
        pass: &str,
        min_bytes: usize,
        work: impl FnMut() -> Result<R>,
    ) -> Result<()> {
        if self.selects(workload, op, pass) {
            self.report(workload, op, pass, min_bytes, self.median_us(work)?);
        }
        Ok(())
    }

    pub fn report(&self, workload: &str, op: &str, pass: &str, min_bytes: usize, us: f64) {
        let share = min_bytes as f64 / us / 1e3 / self.copy_gbps;
        println!("{workload:28}{op:38}{pass:8}{us:11.1}{:14.0}%", 100.0 * share);
        let row = format!("{workload},{op},{pass},{us:.2},{min_bytes},{:.0},{}\n", self.copy_gbps, self.device.name());
        self.rows.borrow_mut().push(row);
    }

    pub fn finish(self) -> anyhow::Result<()> {
        let rows = self.rows.into_inner();
        anyhow::ensure!(!rows.is_empty(), "no row matches {:?}", self.filters);
        if let Some(path) = std::env::var_os("BENCH_CSV") {
            std::fs::write(path, format!("workload,op,pass,us,min_bytes,copy_gbps,card\n{}", rows.concat()))?;
        }
        Ok(())
    }
}
