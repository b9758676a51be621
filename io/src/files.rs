//! Finding files, reading their text, and replacing them safely.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::error::{Locate, Parsed, Result};
use crate::memory::require_memory;

/// If there is memory to parse it too.
pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let length = fs::metadata(path).in_file(path)?.len();
    require_memory(length.saturating_mul(4), format_args!("reading its {length} bytes")).in_file(path)?;
    fs::read(path).in_file(path)
}

/// With `\n` at the end of each line, whatever the file has there.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let text = encoding_rs::UTF_8.decode(&read_bytes(path)?).0.replace("\r\n", "\n");
    Ok(text.replace('\r', "\n"))
}

/// Also takes the ways in which Microsoft's C library prints what is not finite.
pub(crate) fn number(word: &str) -> Parsed<f64> {
    let is_microsofts = || word.contains("nan(") || word.contains("1.#");
    word.parse()
        .or_else(|_| if is_microsofts() { Ok(f64::NAN) } else { Err(format!("`{word}` is not a number").into()) })
}

/// Finds the files that another one names. It lists no folder twice, or the time would go with the square of their number.
#[derive(Default)]
pub(crate) struct Finder {
    /// For each folder, its entries by their names in lower case.
    listings: Mutex<HashMap<PathBuf, HashMap<OsString, OsString>>>,
}

impl Finder {
    /// As on Windows, either slash serves, and case counts only to break a tie.
    pub fn find(&self, folder: &Path, name: &str) -> Option<PathBuf> {
        let name = name.replace('\\', "/");
        let mut path = folder.to_path_buf();
        for part in Path::new(&name).components() {
            let exact = path.join(part);
            path = if exact.exists() { exact } else { path.join(self.in_any_case(&path, part.as_os_str())?) };
        }
        path.is_file().then_some(path)
    }

    fn in_any_case(&self, folder: &Path, name: &OsStr) -> Option<OsString> {
        let list = || {
            let entries = fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
            let mut names = Vec::from_iter(entries.map(|entry| entry.file_name()));
            names.sort();
            names.into_iter().rev().map(|name| (name.to_ascii_lowercase(), name)).collect()
        };
        self.listings.lock().ok()?.entry(folder.into()).or_insert_with(list).get(&name.to_ascii_lowercase()).cloned()
    }
}

/// [`Finder::find`], for one file.
pub(crate) fn find(folder: &Path, name: &str) -> Option<PathBuf> {
    Finder::default().find(folder, name)
}

/// The folder that holds a file.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Writes a file under its name and `.partial`, and renames it when it is whole. A kill or a full disk leaves the old one
/// as it was.
///
/// # Errors
/// Those of `write` and of the file system.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let partial = path.with_added_extension("partial");
    let written = File::create(&partial).and_then(|file| {
        let mut writer = BufWriter::with_capacity(1 << 20, file);
        write(&mut writer)?;
        writer.into_inner()?.sync_all()?;
        fs::rename(&partial, path)
    });
    written.inspect_err(|_| _ = fs::remove_file(&partial)).at("cannot write it").in_file(path)
}
