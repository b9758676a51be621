//! Rewriting an OBJ file's text into the strict form that `tobj` reads without loss.

use std::collections::BTreeSet;

use super::mtl::first_word;
use crate::error::{Locate, Parsed, ensure};
use crate::files::number;

/// Vertices and faces alone. Each run of faces with one material and the same attributes is an object, named after that
/// material. Every vertex has a colour, which is NaN if the file gave none.
#[derive(Default)]
pub(super) struct Tidied {
    pub text: String,
    /// For each line, its number in the file.
    pub origins: Vec<usize>,
    /// What each `mtllib` names.
    pub libraries: Vec<String>,
    /// The keywords of geometry that is not made of faces.
    pub ignored: BTreeSet<String>,
    material: String,
    /// Whether the current run has texture coordinates and normals.
    run: Option<[bool; 2]>,
    /// Positions, texture coordinates and normals in the whole file, and before the face that is being read.
    counts: [i64; 3],
    earlier: [i64; 3],
}

const KINDS: [&str; 3] = ["v", "vt", "vn"];

impl Tidied {
    pub fn new(text: &str) -> Parsed<Self> {
        let mut tidied = Self::default();
        let mut others = Vec::new();
        let mut lines = text.lines().enumerate();
        while let Some((index, first)) = lines.next() {
            let mut line = first.trim().to_owned();
            while line.ends_with('\\') && !line.starts_with('#') {
                line.pop();
                line.push(' ');
                line.push_str(lines.next().map_or("", |(_, next)| next.trim()));
            }
            if KINDS.contains(&first_word(&line).0) {
                tidied.add(&line, index + 1).at(format_args!("line {}", index + 1))?;
            } else {
                others.push((line, index + 1, tidied.counts));
            }
        }
        // Faces go last, since they may name vertices that follow them.
        for (line, origin, earlier) in others {
            tidied.earlier = earlier;
            tidied.add(&line, origin).at(format_args!("line {origin}"))?;
        }
        Ok(tidied)
    }

    fn emit(&mut self, origin: usize, key: &str, words: &[&str]) {
        self.text.push_str(key);
        words.iter().for_each(|word| self.text.extend([" ", word]));
        self.text.push('\n');
        self.origins.push(origin);
    }

    fn add(&mut self, line: &str, origin: usize) -> Parsed<()> {
        let (key, rest) = first_word(line);
        let mut words: Vec<&str> = rest.split('#').next().unwrap_or_default().split_whitespace().collect();
        if KINDS.contains(&key) {
            for word in &mut words {
                if !number(word)?.is_finite() {
                    *word = "nan";
                }
            }
        }
        match key {
            "v" => {
                let count = words.len();
                ensure!([3, 4, 6, 7].contains(&count), "a vertex has {count} numbers, expected 3, or 6 with a colour");
                // A fourth number is a weight, which only curves use, and a seventh is alpha.
                words.truncate(if count < 6 { 3 } else { 6 });
                words.resize(6, "nan");
                self.counts[0] += 1;
            }
            "vt" => {
                words.resize(2, "0");
                self.counts[1] += 1;
            }
            "vn" => {
                words.resize(3, "nan");
                self.counts[2] += 1;
            }
            "f" if words.len() >= 3 => {
                let corners = words.iter().map(|corner| self.corner(corner)).collect::<Parsed<Vec<_>>>()?;
                let attributes = [1, 2].map(|slot| corners.iter().all(|corner| corner[slot] != 0));
                if self.run.replace(attributes) != Some(attributes) {
                    self.emit(origin, "o", &[&format!("={}", self.material)]);
                }
                let written = |&[v, vt, vn]: &[i64; 3]| match attributes {
                    [false, false] => format!("{v}"),
                    [true, false] => format!("{v}/{vt}"),
                    [false, true] => format!("{v}//{vn}"),
                    [true, true] => format!("{v}/{vt}/{vn}"),
                };
                self.emit(origin, key, &[&Vec::from_iter(corners.iter().map(written)).join(" ")]);
                return Ok(());
            }
            _ => {
                match key {
                    "usemtl" => {
                        self.material = rest.into();
                        self.run = None;
                    }
                    "mtllib" => self.libraries.push(rest.into()),
                    "f" | "l" | "p" | "curv" | "surf" => _ = self.ignored.insert(key.into()),
                    _ => {}
                }
                return Ok(());
            }
        }
        self.emit(origin, key, &words);
        Ok(())
    }

    /// A corner's indices counted from 1, or 0 where it has none. `tobj` checks them too late to name their line.
    fn corner(&self, corner: &str) -> Parsed<[i64; 3]> {
        let mut indices = [0; 3];
        let malformed = || format!("`{corner}` is not a corner, such as 1, 1/2, 1//3 or 1/2/3");
        for (slot, word) in corner.split('/').enumerate() {
            let count = *self.counts.get(slot).ok_or_else(malformed)?;
            let index: i32 = if word.is_empty() { 0 } else { word.parse().map_err(|_| malformed())? };
            // Some exporters number the attributes that they do not write.
            if slot > 0 && (index == 0 || count == 0) {
                continue;
            }
            indices[slot] = i64::from(index) + if index < 0 { self.earlier[slot] + 1 } else { 0 };
            let kind = KINDS[slot];
            ensure!(
                (1..=count).contains(&indices[slot]),
                "index out of bounds in `{corner}`: there are {count} `{kind}` lines"
            );
        }
        Ok(indices)
    }
}
