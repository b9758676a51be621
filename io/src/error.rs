//! Errors and warnings.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

/// The result of reading or writing a file.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Error {
    /// The file or folder.
    pub path: PathBuf,
    /// What is wrong, after the line, frame or record where there is one.
    pub message: String,
}

/// Something that was skipped or ignored. It displays as a line that starts with `warning:`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Warning {
    /// The file or folder.
    pub path: PathBuf,
    /// What was left out, and why.
    pub message: String,
}

/// Messages quote files, which may hold anything. So a long one loses its middle, and none keeps a control character.
fn one_line(message: impl Display) -> String {
    const END: usize = 400;
    let mut text = message.to_string();
    if text.len() > 3 * END {
        text.replace_range(text.floor_char_boundary(END)..text.floor_char_boundary(text.len() - END), " … ");
    }
    text.replace(['\n', '\t'], " ").replace(char::is_control, "\u{fffd}")
}

impl Error {
    pub(crate) fn new(path: &Path, message: impl Display) -> Self {
        Self { path: path.into(), message: one_line(message) }
    }
}

impl Warning {
    pub(crate) fn new(path: &Path, message: impl Display) -> Self {
        Self { path: path.into(), message: one_line(message) }
    }

    /// One warning for all `names`, of which it shows a few, or none if there are none.
    pub(crate) fn listing(path: &Path, what: &str, names: impl IntoIterator<Item: Display>) -> Option<Self> {
        let names: Vec<String> = names.into_iter().map(|name| name.to_string()).collect();
        let (shown, others) = names.split_at(names.len().min(5));
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        (!names.is_empty()).then(|| Self::new(path, format_args!("{what}: {}{more}", shown.join(", "))))
    }
}

impl From<Error> for Warning {
    fn from(Error { path, message }: Error) -> Self {
        Self { path, message }
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.path.display(), self.message)
    }
}

impl Display for Warning {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "warning: {}: {}", self.path.display(), self.message)
    }
}

impl std::error::Error for Error {}

/// A result whose file is not yet named.
pub(crate) type Parsed<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Says where a failure happened.
pub(crate) trait Locate<T> {
    fn in_file(self, path: &Path) -> Result<T>;
    fn at(self, place: impl Display) -> Parsed<T>;
}

impl<T, E: Display> Locate<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::new(path, cause))
    }

    fn at(self, place: impl Display) -> Parsed<T> {
        self.map_err(|cause| format!("{place}: {cause}").into())
    }
}

/// Leaves a function that gives [`Parsed`] with this message, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+).into());
        }
    };
}
pub(crate) use ensure;
