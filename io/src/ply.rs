//! The vertices of a PLY file, as a table of numbers whose columns are found by name.

use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader, Chain, Read, Take};
use std::path::Path;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_ply::{ElementDef, PlyFormat, PlyReader, PropertyType, ScalarType};

use crate::error::{Locate, Parsed, ensure};
use crate::memory::require_memory;

/// In bytes. A file of another kind may have no end of line at all.
const MAX_HEADER: u64 = 1 << 20;

/// A PLY file whose header has been read.
pub(crate) struct Ply {
    reader: PlyReader<BufReader<Chain<Take<File>, &'static [u8]>>>,
    pub vertex: ElementDef,
    /// Of the file, in bytes.
    length: u64,
}

/// Without the words that `serde_ply` puts before each of its errors.
fn cause(error: serde_ply::DeserializeError) -> String {
    error.to_string().replace("Error while deserializing ply: ", "")
}

/// `serde_ply` skips a line that it does not know. If that was a property, every row would be read out of step.
fn check_keywords(path: &Path) -> Parsed<()> {
    for (number, line) in (1..).zip(BufReader::new(File::open(path)?).lines()) {
        match line?.split_whitespace().next() {
            Some("end_header") => break,
            None | Some("ply" | "format" | "comment" | "obj_info" | "element" | "property") => {}
            Some(word) => return Err(format!("line {number} starts with {word:?}, which no PLY header has").into()),
        }
    }
    Ok(())
}

impl Ply {
    pub fn open(path: &Path) -> Parsed<Self> {
        let length = path.metadata()?.len();
        let open = |most: u64, end: &'static [u8]| {
            let file = BufReader::new(File::open(path)?.take(most).chain(end));
            PlyReader::from_reader(file).map_err(cause).at("in the PLY header")
        };
        // In text, the last number is read only if a space follows it.
        let is_text = open(MAX_HEADER, b"")?.header().format == PlyFormat::Ascii;
        check_keywords(path)?;
        let reader = open(length, if is_text { b"\n" } else { b"" })?;
        let vertex = reader.header().get_element("vertex").ok_or("it has no `element vertex`")?.clone();
        ensure!(
            !vertex.has_property("packed_position"),
            "it is a compressed PLY; `splat-transform`, from npm, turns one into a plain one"
        );
        Ok(Self { reader, vertex, length })
    }

    /// The place of a property in a row, and its type.
    pub fn column(&self, name: &str) -> Parsed<(usize, ScalarType)> {
        let mut properties = self.vertex.properties.iter().enumerate();
        match properties.find(|(_, property)| property.name == name).map(|(at, found)| (at, &found.property_type)) {
            Some((column, PropertyType::Scalar(kind))) => Ok((column, *kind)),
            Some(_) => Err(format!("the property `{name}` is a list, expected a number").into()),
            None => Err(format!("its vertices have no property `{name}`").into()),
        }
    }

    pub fn columns<const N: usize>(&self, names: [&str; N]) -> Parsed<[usize; N]> {
        let mut columns = [0; N];
        for (column, name) in columns.iter_mut().zip(names) {
            *column = self.column(name)?.0;
        }
        Ok(columns)
    }

    /// All vertices, one after another, with a number for each property.
    pub fn rows(&mut self) -> Parsed<Vec<f32>> {
        while let Some(ElementDef { name, count, properties }) = self.reader.current_element().cloned() {
            // Rows of nothing would be counted off without the file ever ending.
            ensure!(count == 0 || !properties.is_empty(), "the element `{name}` has no properties");
            // No number takes less than a byte, whatever the header says. The table doubles as it grows, and is then copied.
            let numbers = (count as u64).saturating_mul(properties.len() as u64).min(self.length);
            require_memory(numbers.saturating_mul(12), format_args!("the {count} rows of `{name}`"))?;
            let Table(values) =
                self.reader.next_element().map_err(cause).at(format_args!("element `{name}` of {count} rows"))?;
            if name == "vertex" {
                return Ok(values);
            }
        }
        Ok(Vec::new())
    }
}

/// It grows with what is read, and not by the header's count.
struct Table(Vec<f32>);

impl<'de> Deserialize<'de> for Table {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Table {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("rows")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut rows: A) -> Result<Self, A::Error> {
        for row in 1_u64.. {
            let located = |error| A::Error::custom(format_args!("row {row} is cut short or malformed: {error}"));
            if rows.next_element_seed(Row(&mut self.0)).map_err(located)?.is_none() {
                break;
            }
        }
        Ok(self)
    }
}

/// Appends a row's numbers.
struct Row<'a>(&'a mut Vec<f32>);

impl<'de> DeserializeSeed<'de> for Row<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Row<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a row")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut properties: A) -> Result<(), A::Error> {
        while properties.next_key::<IgnoredAny>()?.is_some() {
            self.0.push(properties.next_value_seed(Cell)?);
        }
        Ok(())
    }
}

/// A number of any type, or NaN in place of a list.
struct Cell;

impl<'de> DeserializeSeed<'de> for Cell {
    type Value = f32;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<f32, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Cell {
    type Value = f32;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a number")
    }

    fn visit_i64<E>(self, value: i64) -> Result<f32, E> {
        Ok(value as f32)
    }

    fn visit_u64<E>(self, value: u64) -> Result<f32, E> {
        Ok(value as f32)
    }

    fn visit_f64<E>(self, value: f64) -> Result<f32, E> {
        Ok(value as f32)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<f32, A::Error> {
        IgnoredAny.visit_seq(list).map(|_| f32::NAN)
    }
}
