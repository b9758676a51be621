//! Turns a benchmark's CSV file into the tables and the chart of docs/performance.md.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

const PAGE: &str = "docs/performance.md";
const CHART: &str = "docs/images/speed.svg";
/// Everything on the page after this line is generated.
const MARKER: &str = "<!-- `cargo xtask report` writes the rest of this page. -->\n";

#[derive(Deserialize)]
struct Measured {
    workload: String,
    op: String,
    pass: String,
    us: f64,
    min_bytes: f64,
    copy_gbps: f64,
    card: String,
}

#[derive(Deserialize)]
struct Peer {
    family: String,
    workload: String,
    op: String,
    pass: String,
    peer: String,
    peer_us: f64,
    target_us: f64,
}

type Pair<'a> = (&'a Peer, &'a Measured);

impl Measured {
    fn is(&self, peer: &Peer) -> bool {
        (&self.workload, &self.op, &self.pass) == (&peer.workload, &peer.op, &peer.pass)
    }

    fn cells(&self) -> String {
        let share = self.min_bytes / self.us / self.copy_gbps / 10.0;
        let share = if self.min_bytes > 0.0 { format!("{share:.0}%") } else { String::new() };
        format!("| {} | `{}` | {} | {:.1} | {share} |", self.workload, self.op, self.pass, self.us)
    }
}

fn read<Row: DeserializeOwned>(path: &Path) -> Result<Vec<Row>> {
    csv::Reader::from_path(path)
        .and_then(|mut file| file.deserialize().collect())
        .with_context(|| path.display().to_string())
}

/// The rows that share each `key`, in order of first appearance.
fn grouped<'a>(pairs: &[Pair<'a>], key: fn(&Peer) -> &str) -> Vec<(&'a str, Vec<Pair<'a>>)> {
    let mut groups: Vec<(&str, Vec<_>)> = Vec::new();
    for &pair in pairs {
        match groups.iter_mut().find(|(name, _)| *name == key(pair.0)) {
            Some((_, members)) => members.push(pair),
            None => groups.push((key(pair.0), vec![pair])),
        }
    }
    groups
}

fn speed_up((peer, ours): &Pair<'_>) -> f64 {
    peer.peer_us / ours.us
}

fn mean_speed_up(pairs: &[Pair<'_>]) -> f64 {
    (pairs.iter().map(|pair| speed_up(pair).ln()).sum::<f64>() / pairs.len() as f64).exp()
}

pub fn write(csv: &Path) -> Result<()> {
    let measured = read::<Measured>(csv)?;
    let peers = read::<Peer>(Path::new("benches/peers.csv"))?;
    let find = |peer: &Peer| {
        measured
            .iter()
            .find(|row| row.is(peer))
            .with_context(|| format!("no row {} {} {}", peer.workload, peer.op, peer.pass))
    };
    let pairs: Vec<Pair<'_>> = peers.iter().map(|peer| Ok((peer, find(peer)?))).collect::<Result<_>>()?;
    let families = grouped(&pairs, |peer| &peer.family);

    let page = fs::read_to_string(PAGE)?;
    let mut page = format!("{}{MARKER}", page.split_once(MARKER).context("the page has lost its marker")?.0);
    let Measured { card, copy_gbps, .. } = pairs[0].1;
    writeln!(page, "\n## Results\n\nMeasured on an {card}, on which a copy moved {copy_gbps} GB/s.\n")?;
    writeln!(page, "| Family | Rows | Targets met | Speed-up, geometric mean | Median | Least | Rows lost |")?;
    writeln!(page, "|---|--:|--:|--:|--:|--:|--:|")?;
    for (family, rows) in families.iter().chain([&("**all**", pairs.clone())]) {
        let met = rows.iter().filter(|(peer, ours)| ours.us <= peer.target_us).count();
        let mut ratios: Vec<_> = rows.iter().map(speed_up).collect();
        ratios.sort_by(f64::total_cmp);
        let median = (ratios[(ratios.len() - 1) / 2] + ratios[ratios.len() / 2]) / 2.0;
        let lost = ratios.partition_point(|&ratio| ratio < 1.0);
        let mean = mean_speed_up(rows);
        writeln!(
            page,
            "| {family} | {} | {met} | {mean:.2}× | {median:.2}× | {:.2}× | {lost} |",
            rows.len(),
            ratios[0]
        )?;
    }
    const COLUMNS: &str = "| Workload | Operator | Pass | µs | Share of copy |";
    let losses = ("Rows that we lose", pairs.iter().copied().filter(|pair| speed_up(pair) < 1.0).collect());
    for (family, rows) in [&losses].into_iter().chain(&families) {
        writeln!(page, "\n### {family}\n\n{COLUMNS} Target µs | Fastest peer | Its µs | Speed-up |")?;
        writeln!(page, "|---|---|---|--:|--:|--:|---|--:|--:|")?;
        for pair @ (peer, ours) in rows {
            let missed = if ours.us > peer.target_us { " (**missed**)" } else { "" };
            let Peer { target_us, peer, peer_us, .. } = peer;
            writeln!(
                page,
                "{} {target_us:.1}{missed} | {peer} | {peer_us:.1} | {:.2}× |",
                ours.cells(),
                speed_up(pair)
            )?;
        }
    }
    writeln!(page, "\n### Without a peer\n\n{COLUMNS}\n|---|---|---|--:|--:|")?;
    for row in measured.iter().filter(|row| !peers.iter().any(|peer| row.is(peer))) {
        writeln!(page, "{}", row.cells())?;
    }
    fs::write(PAGE, page)?;
    Ok(fs::write(CHART, chart(&pairs, card)?)?)
}

/// A bar for each operator, in two columns, on a logarithmic scale from 1×.
fn chart(pairs: &[Pair<'_>], card: &str) -> Result<String> {
    const COLUMN_WIDTH: usize = 490;
    const LABEL_WIDTH: usize = 250;
    const LINE_HEIGHT: usize = 17;
    let mut bars = Vec::new();
    for (family, members) in grouped(pairs, |peer| &peer.family) {
        for (op, rows) in grouped(&members, |peer| &peer.op) {
            let is_shared = pairs.iter().any(|(peer, _)| peer.op == op && peer.family != family);
            bars.push((if is_shared { format!("{op} ({family})") } else { op.into() }, mean_speed_up(&rows)));
        }
    }
    bars.sort_by(|a, b| b.1.total_cmp(&a.1));
    let lines = bars.len().div_ceil(2);
    let scale = (COLUMN_WIDTH - LABEL_WIDTH - 50) as f64 / bars[0].1.ln().max(1.0);
    let width = 2 * COLUMN_WIDTH;
    let height = 50 + lines * LINE_HEIGHT;
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">"#
    );
    writeln!(svg, "\n<rect width=\"{width}\" height=\"{height}\" fill=\"white\"/>")?;
    let title = format!(
        "Speed-up over the fastest peer we timed, on an {card}: geometric mean of each operator's rows; logarithmic, losses in red"
    );
    writeln!(svg, r#"<text x="12" y="22">{title}</text>"#)?;
    for (index, (op, ratio)) in bars.into_iter().enumerate() {
        let x = index / lines * COLUMN_WIDTH + LABEL_WIDTH;
        let y = 50 + index % lines * LINE_HEIGHT;
        let length = (ratio.ln().abs() * scale).max(1.0);
        let color = if ratio < 1.0 { "#c0392b" } else { "#2c6fbb" };
        writeln!(svg, r#"<text x="{}" y="{y}" text-anchor="end">{op}</text>"#, x - 6)?;
        writeln!(svg, r#"<rect x="{x}" y="{}" width="{length:.1}" height="12" fill="{color}"/>"#, y - 10)?;
        writeln!(svg, r#"<text x="{:.1}" y="{y}">{ratio:.2}×</text>"#, x as f64 + length + 4.0)?;
    }
    Ok(svg + "</svg>\n")
}
