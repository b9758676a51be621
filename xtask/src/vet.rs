//! Checks each kernel of a PTX file: for what would be unsound, and through `ptxas` for what would be slow.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use regex_lite::Regex;

#[path = "../../host/src/device/cuda/source.rs"]
mod source;

/// Leaves each kernel's sources and machine code in `scratch`, with all of its optional paths.
pub fn vet(family: &str, ptx: &str, scratch: &Path) -> Result<()> {
    let (head, entries) = ptx.split_once(".entry ").context("it has no kernel")?;
    ensure!(!head.contains(".func") && !entries.contains(".func"), "a function was not inlined");
    let vet_entry = |entry: &str| {
        let name = entry.split('(').next().unwrap_or_default();
        let registers = check_soundness(entry).and_then(|()| assemble_all(ptx, name, entry, scratch));
        Ok(format!("{family:12}{name:44}{:>4} registers", registers.with_context(|| name.to_owned())?))
    };
    let entries: Vec<_> = entries.split(".entry ").collect();
    let mut failures = Vec::new();
    for report in entries.into_par_iter().map(vet_entry).collect::<Vec<Result<String>>>() {
        match report {
            Ok(line) => println!("{line}"),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

fn check_soundness(entry: &str) -> Result<()> {
    ensure!(!Regex::new(r"\btrap;")?.is_match(entry), "a panic is reachable (an index, a division or an unwrap)");
    // An early launch starts while the kernel ahead still writes.
    let (early, _) = entry.split_once("griddepcontrol.wait").context("it never waits for the kernel ahead")?;
    let escapes = Regex::new(r"\b(ldu?|st|atom|red|cp|tex|bra|ret|call)[ .;]")?;
    ensure!(!escapes.is_match(&early.replace("ld.param", "")), "it touches memory or branches before it waits");
    let assumes_constant = Regex::new(r"\.nc\b|\bldu\.|\btex\.")?;
    ensure!(!assumes_constant.is_match(entry), "it has a load that may be moved ahead of its wait, as `.nc` may");
    for halved in Regex::new(r"mov\.b64 \{tmp,%r\d+\},(%rd\d+)")?.captures_iter(entry) {
        let is_product = entry.contains(&format!("mul.lo.s64 {},", &halved[1]));
        ensure!(!is_product, "`ptxas` may miscompile the upper half of a wide product: use `math::high_product`");
    }
    Ok(())
}

/// The most registers that any variant takes on sm_90.
fn assemble_all(ptx: &str, name: &str, entry: &str, scratch: &Path) -> Result<u32> {
    let variants: u32 = Regex::new(r"/\*variants: (\d+)")?.captures(entry).context("no variants")?[1].parse()?;
    let mut most = 0;
    for variant in 0..variants {
        let stem = if variant == 0 { name.to_owned() } else { format!("{name}.{variant}") };
        let assemble_for = |arch| {
            let text = source::kernel_source(ptx, name, u32::MAX, variant, arch == "sm_90").context("no source")?;
            assemble(&text, arch, &scratch.join(format!("{stem}.{arch}.ptx")))
        };
        assemble_for("sm_75")?;
        most = most.max(assemble_for("sm_90")?);
    }
    Ok(most)
}

fn assemble(text: &str, arch: &str, path: &Path) -> Result<u32> {
    let log_path = path.with_extension("log");
    let is_known = log_path.exists() && fs::read_to_string(path).is_ok_and(|known| known == text);
    if !is_known {
        // It may not exist. A stale one must not outlive a failure below.
        let _ = fs::remove_file(&log_path);
        fs::write(path, text)?;
        let mut ptxas = Command::new("ptxas");
        ptxas.args(["-v", "-arch", arch, "-o"]).arg(path.with_extension("cubin")).arg(path);
        let output = ptxas.output().context("cannot run ptxas: see CONTRIBUTING.md")?;
        ensure!(output.status.success(), "ptxas rejects it for {arch}:\n{}", String::from_utf8_lossy(&output.stderr));
        fs::write(&log_path, output.stderr)?;
    }
    let log = fs::read_to_string(log_path)?;
    let usage = Regex::new(r"(\d+) bytes stack frame, (\d+) bytes spill[^\n]*\n[^\n]*Used (\d+) registers")?;
    let [stack, spilled, registers] =
        usage.captures(&log).with_context(|| format!("cannot read the report of ptxas:\n{log}"))?.extract().1;
    let allowed: u32 = Regex::new(r"/\*spills: (\d+)")?.captures(text).map_or(Ok(0), |found| found[1].parse())?;
    ensure!(
        stack == "0" || stack.parse::<u32>()? <= allowed && !text.contains(".local"),
        "{stack} bytes of local memory on {arch}: {spilled} of spills, the rest arrays indexed at run time"
    );
    Ok(registers.parse()?)
}

#[cfg(test)]
mod tests {
    use super::check_soundness;

    #[test]
    fn whatever_could_run_ahead_of_the_wait_is_refused() {
        let kernel = |before: &str, after: &str| format!("{before}\n/*sm_90: griddepcontrol.wait; //*/\n{after}\nret;");
        assert!(check_soundness(&kernel("ld.param.b64 %rd1,[kernel];", "ld.global.b32 %r1,[%rd1];")).is_ok());
        for (before, after) in [
            ("", "ld.global.nc.b32 %r1,[%rd1];"),
            ("", "ld.global.cs.nc.v4.b32 {%r1,%r2,%r3,%r4},[%rd1];"),
            ("ld.global.b32 %r1,[%rd1];", ""),
            ("ld.b32 %r1,[%rd1];", ""),
            ("@%p1 bra $L__BB0_2;", ""),
            ("", "trap;"),
        ] {
            assert!(check_soundness(&kernel(before, after)).is_err(), "{before}{after}");
        }
        assert!(check_soundness("ret;").is_err());
    }
}
