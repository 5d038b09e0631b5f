//! Tables on disk.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{Table, text};
use crate::Error;

/// The largest file that is read.
const MOST_BYTES: u64 = 1 << 30;

impl Table {
    /// Reads and checks a file, whatever its stamps.
    ///
    /// # Errors
    /// If it cannot be read, has another format version, or is damaged: empty, cut short, or with a bad line.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (path, origin) = (path.as_ref(), path.as_ref().display().to_string());
        let bytes = fs::metadata(path).and_then(check_kind).and_then(|_| fs::read(path)).map_err(failed(path))?;
        let not_text = |error: std::str::Utf8Error| {
            text::damaged(&origin, &bytes[..error.valid_up_to()], "it is not UTF-8 text".into())
        };
        Self::read(str::from_utf8(&bytes).map_err(not_text)?, origin.as_str().into())
    }

    /// Merges its rows into a file, or makes the file. Sections with other stamps, other rows and comments all stay.
    ///
    /// Writers take turns by a hidden `.lock` file beside it, and a reader sees the old table or the new one.
    ///
    /// # Errors
    /// If the file cannot be written, or holds anything but a table of this format version. Then it is left as it is.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        write_in_turn(path, |occupied| {
            let mut held = if occupied { Self::open(path)? } else { Self::new() };
            held.merge(self)?;
            Ok(held.to_string())
        })
    }

    /// As [`save`](Self::save), but whatever the file holds is lost.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn overwrite(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        write_in_turn(path.as_ref(), |_| Ok(self.to_string()))
    }
}

fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |source| Error::Io { path: path.into(), source }
}

fn check_kind(metadata: fs::Metadata) -> io::Result<fs::Metadata> {
    match () {
        () if !metadata.is_file() => Err(io::Error::other("it is not a plain file")),
        () if metadata.len() > MOST_BYTES => Err(io::Error::other("it is larger than the limit of 1 GiB")),
        () => Ok(metadata),
    }
}

/// Replaces a file in one step, for einfold's other formats.
#[doc(hidden)]
pub fn write_whole(path: &Path, text: &str) -> Result<(), Error> {
    write_in_turn(path, |_| Ok(text.into()))
}

/// Replaces a file by what `text` gives, which is told whether the file holds anything.
fn write_in_turn(named: &Path, text: impl FnOnce(bool) -> Result<String, Error>) -> Result<(), Error> {
    // A link stays a link, also if its file is still to be made.
    let target = |_| fs::read_link(named).map(|target| named.with_file_name("").join(target));
    let path = fs::canonicalize(named).or_else(target).unwrap_or_else(|_| named.into());
    let existing = || match fs::metadata(&path).and_then(check_kind) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Ok(it) if it.permissions().readonly() => Err(failed(named)(io::ErrorKind::PermissionDenied.into())),
        other => other.map(Some).map_err(failed(named)),
    };
    // Also before the lock, so that no lock file is left beside something that cannot be a table.
    existing()?;
    let lock = File::options().append(true).create(true).open(beside(&path, ".lock")).map_err(failed(named))?;
    lock.lock().map_err(failed(named))?;
    let existing = existing()?;
    let text = text(existing.as_ref().is_some_and(|it| it.len() > 0))?;

    let temporary = beside(&path, ".new");
    let write = || {
        // A writer that was killed may have left one.
        let _ = fs::remove_file(&temporary);
        let mut file = File::create_new(&temporary)?;
        existing.map_or(Ok(()), |it| file.set_permissions(it.permissions()))?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(&temporary, &path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&temporary))).map_err(failed(named))
}

/// A hidden file in the same folder.
fn beside(path: &Path, ending: &str) -> PathBuf {
    path.with_file_name(OsString::from_iter([".".as_ref(), path.file_name().unwrap_or_default(), ending.as_ref()]))
}
