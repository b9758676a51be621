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
    /// Positions, texture coordinates and normals so far.
    counts: [i64; 3],
}

impl Tidied {
    pub fn new(text: &str) -> Parsed<Self> {
        let mut tidied = Self::default();
        let mut lines = text.lines().enumerate();
        while let Some((index, first)) = lines.next() {
            let mut line = first.trim().to_owned();
            while line.ends_with('\\') && !line.starts_with('#') {
                line.pop();
                line.push(' ');
                line.push_str(lines.next().map_or("", |(_, next)| next.trim()));
            }
            tidied.add(&line, index + 1).at(format_args!("line {}", index + 1))?;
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
        if ["v", "vt", "vn"].contains(&key) {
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
                let attributes = words.iter().try_fold([true; 2], |all, corner| {
                    self.attributes(corner).map(|has| [all[0] && has[0], all[1] && has[1]])
                })?;
                if self.run.replace(attributes) != Some(attributes) {
                    self.emit(origin, "o", &[&format!("={}", self.material)]);
                }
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

    /// Whether a corner has a texture coordinate and a normal. `tobj` checks indices too late to name their line.
    fn attributes(&self, corner: &str) -> Parsed<[bool; 2]> {
        let mut present = [false; 3];
        let malformed = || format!("`{corner}` is not a corner, such as 1, 1/2, 1//3 or 1/2/3");
        for (slot, word) in corner.split('/').enumerate() {
            let count = *self.counts.get(slot).ok_or_else(malformed)?;
            let index: i32 = if word.is_empty() { 0 } else { word.parse().map_err(|_| malformed())? };
            // Some exporters number the attributes that they do not write.
            present[slot] = index != 0 && count > 0;
            let is_valid = if present[slot] { i64::from(index).abs() <= count } else { slot > 0 };
            let kind = ["v", "vt", "vn"][slot];
            ensure!(is_valid, "index out of bounds in `{corner}`: {count} `{kind}` lines come before it");
        }
        Ok([present[1], present[2]])
    }
}
