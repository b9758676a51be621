//! Runs every recorded case under `tests/golden`, or under `$GOLDEN_DIR`, on every device, in both modes.
//!
//! A case is a safetensors file: tensors `in.X`, `out.X`, `dout.X` and `din.X`, and metadata `op`, `params`,
//! `source` and `rel_l2`. An argument selects the files whose path contains it.

/// This program runs recorded cases only.
macro_rules! check_operators {
    ($($operator:ident),*) => {};
}

mod registry;
mod support;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytemuck::pod_collect_to_vec;
use safetensors::{Dtype, SafeTensors};
use support::{Array, Operator, Problem, Settings};

struct Case {
    operator: &'static Operator,
    problem: Problem,
    expected: BTreeMap<String, Array>,
    rel_l2: f64,
    max_error: Option<f64>,
}

impl Case {
    fn load(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path)?;
        let metadata = SafeTensors::read_metadata(&bytes)?.1.metadata().clone().unwrap_or_default();
        let field = |name| metadata.get(name).with_context(|| format!("no `{name}` in the metadata"));
        let op = field("op")?;
        let operator =
            registry::all().find(|operator| operator.name == op).with_context(|| format!("unknown op `{op}`"))?;

        let mut inputs = BTreeMap::new();
        let mut upstream = BTreeMap::new();
        let mut expected = BTreeMap::new();
        for (name, tensor) in SafeTensors::deserialize(&bytes)?.iter() {
            let mut array = match tensor.dtype() {
                Dtype::F32 => Array::new(tensor.shape(), pod_collect_to_vec::<_, f32>(tensor.data())),
                Dtype::I32 => Array::new(tensor.shape(), pod_collect_to_vec::<_, i32>(tensor.data())),
                Dtype::U8 | Dtype::BOOL => Array::new(tensor.shape(), tensor.data().to_vec()),
                other => bail!("{name} holds {other:?}"),
            };
            let (role, stem) = name.split_once('.').with_context(|| format!("{name} has no prefix"))?;
            (operator.adapt)(stem, &mut array);
            match role {
                "in" => inputs.insert(stem.to_owned(), array),
                "dout" => upstream.insert(stem.to_owned(), array),
                _ => expected.insert(name.to_owned(), array),
            };
        }
        ensure!(!expected.is_empty(), "the case expects nothing");
        // JSON has no infinity. Python writes this word, and the number that replaces it overflows f32.
        let params = serde_json::from_str(&field("params")?.replace("Infinity", "1e300"))?;
        let max_error =
            operator.max_error.filter(|_| field("source").is_ok_and(|source| source == "float64 reference"));
        let mut problem = Problem { inputs, params, upstream: Some(upstream) };
        (operator.complete)(&mut problem);
        Ok(Self { operator, problem, expected, rel_l2: field("rel_l2")?.parse()?, max_error })
    }

    fn check(&self, device: &gradiance::Device) -> Result<()> {
        let outcome = self.operator.execute(device, &self.problem, &Settings::default());
        outcome.result?;
        let unread: Vec<_> = self.problem.params.keys().filter(|name| !outcome.params_read.contains(*name)).collect();
        ensure!(unread.is_empty(), "the parameters {unread:?} were not read");
        let rel_l2 = if device.is_gpu() { self.rel_l2 } else { self.rel_l2.min(self.operator.cpu_rel_l2) };
        for (name, want) in &self.expected {
            let got = outcome.arrays.get(name).with_context(|| format!("{name} was not computed"))?;
            got.compare(want, rel_l2).map_err(|problem| anyhow!("{name}: {problem}"))?;
            if let Some(bound) = self.max_error.filter(|_| name.starts_with("out.")) {
                let worst =
                    got.values.iter().zip(&want.values).map(|(got, want)| (got - want).abs()).fold(0.0, f64::max);
                ensure!(worst <= bound, "{name}: an element is off by {worst:e}, more than {bound:e}");
            }
        }
        Ok(())
    }
}

fn check_file(path: &Path) -> Result<()> {
    let case = Case::load(path)?;
    support::devices().iter().chain(support::deterministic_devices()).try_for_each(|device| {
        case.check(device).with_context(|| format!("on {device:?}, deterministic: {}", device.is_deterministic()))
    })
}

fn find_cases(folder: &Path, cases: &mut Vec<PathBuf>) -> Result<()> {
    for entry in folder.read_dir().with_context(|| folder.display().to_string())? {
        let path = entry?.path();
        if path.is_dir() {
            find_cases(&path, cases)?;
        } else if path.extension().is_some_and(|extension| extension == "safetensors") {
            cases.push(path);
        }
    }
    Ok(())
}

fn main() -> Result<ExitCode> {
    let folder = PathBuf::from(std::env::var_os("GOLDEN_DIR").unwrap_or("tests/golden".into()));
    let mut cases = Vec::new();
    find_cases(&folder, &mut cases)?;
    ensure!(!cases.is_empty(), "{} holds no cases", folder.display());
    cases.sort();
    if let Some(filter) = std::env::args().nth(1).filter(|argument| !argument.starts_with('-')) {
        cases.retain(|path| path.to_string_lossy().contains(&filter));
    }
    println!("{} cases on {:?}", cases.len(), support::devices());

    let mut failed = 0;
    for path in &cases {
        if let Err(error) = std::panic::catch_unwind(|| check_file(path)).unwrap_or_else(|_| Err(anyhow!("panicked"))) {
            println!("FAILED {}: {error:#}", path.display());
            failed += 1;
        }
    }
    println!("golden: {} passed, {failed} failed", cases.len() - failed);
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
