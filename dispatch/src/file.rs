//! Reading and replacing whole files: tables, and einfold's plans and networks.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use same_file::Handle;

use crate::Error;

/// The largest file that is read.
const MOST_BYTES: u64 = 1 << 30;

/// Reads a file or a pipe of UTF-8 text.
#[doc(hidden)]
pub fn read_whole(path: &Path) -> Result<String, Error> {
    let check = |length| match length {
        ..=MOST_BYTES => Ok(()),
        _ => Err(io::Error::other("it is larger than the limit of 1 GiB")),
    };
    let read = || {
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        check(file.metadata()?.len())?;
        check(file.take(MOST_BYTES + 1).read_to_end(&mut bytes)? as u64).map(|()| bytes)
    };
    String::from_utf8(read().map_err(failed(path))?).map_err(|error| {
        let before = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        Error::damaged(&path.display().to_string(), before, "it is not UTF-8 text".into())
    })
}

/// Replaces a file in one step.
#[doc(hidden)]
pub fn write_whole(path: &Path, text: &str) -> Result<(), Error> {
    write_in_turn(path, |_| Ok(text.into()))
}

/// Replaces a file by what `text` gives, which is told whether the file holds anything.
pub(crate) fn write_in_turn(named: &Path, text: impl FnOnce(bool) -> Result<String, Error>) -> Result<(), Error> {
    // A link stays a link, also if its file is still to be made.
    let target = |_| fs::read_link(named).map(|target| named.with_file_name("").join(target));
    let path = fs::canonicalize(named).or_else(target).unwrap_or_else(|_| named.into());
    let existing = || match fs::metadata(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Ok(it) if !it.is_file() => Err(io::Error::other("it is not a plain file")),
        Ok(it) if it.permissions().readonly() => Err(io::ErrorKind::PermissionDenied.into()),
        other => other.map(Some),
    };
    // Also before the turn, so that no lock is made beside a device or a folder.
    let _turn = existing().and_then(|_| Turn::wait(beside(&path, ".lock"))).map_err(failed(named))?;
    let existing = existing().map_err(failed(named))?;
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

/// The right to replace a file: the operating system's lock on another, which exists only meanwhile.
struct Turn {
    path: PathBuf,
    _lock: Handle,
}

impl Turn {
    fn wait(path: PathBuf) -> io::Result<Self> {
        loop {
            let lock = Handle::from_file(File::options().read(true).append(true).create(true).open(&path)?)?;
            lock.as_file().lock()?;
            // The writer before has removed the file that it held, and a lock on that one keeps nobody out.
            match Handle::from_path(&path) {
                Ok(current) if current == lock => return Ok(Self { path, _lock: lock }),
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |source| Error::Io { path: path.into(), source }
}

/// A hidden file in the same folder.
fn beside(path: &Path, ending: &str) -> PathBuf {
    path.with_file_name(OsString::from_iter([".".as_ref(), path.file_name().unwrap_or_default(), ending.as_ref()]))
}
