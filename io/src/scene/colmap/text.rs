//! The text form: fields between spaces, and `#` before comments.

use std::str::FromStr;

use super::records::{CameraRecord, ImageRecord, Model, PointRecord, point};
use crate::error::{Locate, Parsed, ensure};
use crate::files::number;

/// What is left of a line.
struct Fields<'a>(&'a str);

impl<'a> Fields<'a> {
    fn word(&mut self, what: &str) -> Parsed<&'a str> {
        let (word, rest) = self.0.split_once(char::is_whitespace).unwrap_or((self.0, ""));
        ensure!(!word.is_empty(), "it ends before the {what}");
        self.0 = rest.trim_start();
        Ok(word)
    }

    fn whole<T: FromStr>(&mut self, what: &str) -> Parsed<T> {
        let word = self.word(what)?;
        Ok(word.parse().map_err(|_| format!("the {what} is `{word}`, expected a whole number in its range"))?)
    }

    fn floats<const N: usize>(&mut self, what: &str) -> Parsed<[f64; N]> {
        let mut values = [0.0; N];
        for value in &mut values {
            *value = number(self.word(what)?).at(what)?;
        }
        Ok(values)
    }
}

/// Gives `record` each line that is neither empty nor a comment, and keeps what it makes of them.
fn records<T>(text: &str, mut record: impl FnMut(Fields<'_>) -> Parsed<Option<T>>) -> Parsed<Vec<T>> {
    let lines = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    lines.filter_map(|(line, number)| record(Fields(line)).at(format_args!("line {number}")).transpose()).collect()
}

pub(super) fn cameras(text: &str) -> Parsed<Vec<CameraRecord>> {
    records(text, |mut fields| {
        let id = fields.whole("camera's id")?;
        let name = fields.word("model")?;
        let model = Model::named(name)?;
        let size = [fields.whole("width")?, fields.whole("height")?];
        let parameters = fields.0.split_whitespace().map(number).collect::<Parsed<Vec<_>>>()?;
        let expected = model.parameters();
        ensure!(parameters.len() == expected, "{name} has {expected} parameters, but there are {}", parameters.len());
        Ok(Some(CameraRecord { id, model, size, parameters }))
    })
}

pub(super) fn images(text: &str) -> Parsed<Vec<ImageRecord>> {
    let mut follows_image = false;
    records(text, |mut fields| {
        // An image's second line may be empty, and scripts and editors drop such lines. So it is known by its triples.
        let words = fields.0.split_whitespace();
        let is_list =
            || words.clone().count().is_multiple_of(3) && words.clone().take(12).all(|word| number(word).is_ok());
        if std::mem::take(&mut follows_image) && is_list() {
            return Ok(None);
        }
        fields.whole::<u32>("image's id")?;
        let pose = fields.floats("pose")?;
        let camera = fields.whole("camera's id")?;
        ensure!(!fields.0.is_empty(), "it ends before the picture's name");
        follows_image = true;
        Ok(Some(ImageRecord { pose, camera, name: fields.0.into() }))
    })
}

pub(super) fn points(text: &str) -> Parsed<Vec<PointRecord>> {
    records(text, |mut fields| {
        fields.whole::<u64>("point's id")?;
        let position = fields.floats("position")?;
        Ok(Some(point(position, [fields.whole("red")?, fields.whole("green")?, fields.whole("blue")?])))
    })
}
