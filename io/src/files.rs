//! Finding files, reading their text, and replacing them safely.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::error::{Locate, Parsed, Result};

/// With `\n` at the end of each line, whatever the file has there.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).in_file(path)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Also takes the ways in which Microsoft's C library prints what is not finite.
pub(crate) fn number(word: &str) -> Parsed<f64> {
    let is_microsofts = || word.contains("nan(") || word.contains("1.#");
    word.parse()
        .or_else(|_| if is_microsofts() { Ok(f64::NAN) } else { Err(format!("`{word}` is not a number").into()) })
}

/// The file that another one names. As on Windows, either slash serves, and case counts only to break a tie.
pub(crate) fn find(folder: &Path, name: &str) -> Option<PathBuf> {
    let name = name.replace('\\', "/");
    let mut path = folder.to_path_buf();
    for part in Path::new(&name).components() {
        let exact = path.join(part);
        path = if exact.exists() {
            exact
        } else {
            let entries = fs::read_dir(Path::new(".").join(&path)).ok()?.flatten().map(|entry| entry.file_name());
            path.join(entries.filter(|entry| entry.eq_ignore_ascii_case(part)).min()?)
        };
    }
    path.is_file().then_some(path)
}

/// The folder that holds a file.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Writes a file under another name, and renames it when it is whole. A kill or a full disk leaves the old one as it was.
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
