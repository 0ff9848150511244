//! A file that replaces another whole, or not at all.

#[cfg(target_os = "linux")]
mod unnamed;

use std::{
    fs::{self, File, Metadata, OpenOptions},
    io::{self, ErrorKind, Write},
    path::{self, Path, PathBuf},
    process,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

/// A new file that takes the place of a path at [`commit`](Self::commit). Dropping it before that
/// leaves the path as it was.
///
/// A symbolic link is followed, so the link stays. The file keeps the old one's permissions, and
/// its owner if this process may set that.
#[derive(Debug)]
pub struct AtomicFile {
    file: File,
    target: PathBuf,
    /// Its name beside the target, if it has one yet.
    temporary: Option<PathBuf>,
}

impl AtomicFile {
    /// Starts a replacement for `path`, which must be a regular file or not exist.
    pub fn create(path: &Path) -> io::Result<Self> {
        Self::create_with(path, Self::open)
    }

    fn create_with(
        path: &Path,
        open: fn(PathBuf, &OpenOptions) -> io::Result<Self>,
    ) -> io::Result<Self> {
        let old = match path.metadata() {
            Ok(old) if old.is_file() => Some(old),
            // A rename would replace a device or a pipe as readily as a file.
            Ok(_) => return Err(io::Error::new(ErrorKind::InvalidInput, NOT_REGULAR)),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let mut options = File::options();
        options.write(true);
        // Nobody else may open it before it has the old file's permissions.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(
            &mut options,
            old.as_ref().map_or(0o666, |_| 0o600),
        );
        let new = open(follow_links(path)?, &options)?;
        old.map_or(Ok(()), |old| new.inherit(&old))?;
        Ok(new)
    }

    fn open(target: PathBuf, options: &OpenOptions) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        if let Some(file) = unnamed::open(folder_of(&target), options) {
            return Ok(Self { file, target, temporary: None });
        }
        Self::open_named(target, options)
    }

    fn open_named(target: PathBuf, options: &OpenOptions) -> io::Result<Self> {
        let (file, name) =
            with_free_name(&target, |name| options.clone().create_new(true).open(name))?;
        Ok(Self { file, target, temporary: Some(name) })
    }

    fn inherit(&self, old: &Metadata) -> io::Result<()> {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root may give a file away, and others may still set a group of their own.
            _ = fchown(&self.file, None, Some(old.gid()));
            _ = fchown(&self.file, Some(old.uid()), None);
        }
        self.file.set_permissions(old.permissions())
    }

    /// Puts the file in its place. It is on disk when this returns.
    pub fn commit(mut self) -> io::Result<()> {
        self.file.sync_all()?;
        #[cfg(target_os = "linux")]
        if self.temporary.is_none() {
            let ((), name) = with_free_name(&self.target, |name| unnamed::link(&self.file, name))?;
            self.temporary = Some(name);
        }
        let name = self.temporary.as_ref().expect("the file has a name by now");
        fs::rename(name, &self.target)?;
        self.temporary = None;
        if cfg!(unix) { File::open(folder_of(&self.target))?.sync_all() } else { Ok(()) }
    }
}

const NOT_REGULAR: &str = "it is not a regular file: choose another path";

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl io::Seek for AtomicFile {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

impl Drop for AtomicFile {
    fn drop(&mut self) {
        if let Some(name) = &self.temporary {
            _ = fs::remove_file(name);
        }
    }
}

/// The absolute path that `path` leads to, which need not exist.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let mut path = path::absolute(path)?;
    for _ in 0..=MOST_LINKS {
        if !path.is_symlink() {
            return Ok(path);
        }
        path = folder_of(&path).join(path.read_link()?);
    }
    Err(io::Error::new(ErrorKind::InvalidInput, "it leads through too many symbolic links"))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Calls `create` with hidden names beside `target`, until one is not taken.
fn with_free_name<T>(
    target: &Path,
    create: impl Fn(&Path) -> io::Result<T>,
) -> io::Result<(T, PathBuf)> {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    loop {
        let name = format!(".slotwise-{}-{}.tmp", process::id(), NEXT.fetch_add(1, Relaxed));
        let name = folder_of(target).join(name);
        match create(&name) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => return Ok((created?, name)),
        }
    }
}

#[cfg(all(test, unix, not(miri)))]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    /// Runs `test` in an empty folder, as usual and then as where `/proc` is not mounted.
    fn both_ways(test: impl Fn(&Path, &dyn Fn(&str) -> AtomicFile)) {
        for open in [AtomicFile::open, AtomicFile::open_named] {
            let folder = tempfile::tempdir().unwrap();
            test(folder.path(), &|name| {
                let mut file = AtomicFile::create_with(&folder.path().join(name), open).unwrap();
                file.write_all(b"new").unwrap();
                file
            });
        }
    }

    #[test]
    fn only_a_commit_changes_the_folder() {
        both_ways(|folder, write| {
            let name = "n".repeat(255);
            let state =
                || (fs::read(folder.join(&name)).unwrap(), folder.read_dir().unwrap().count());
            fs::write(folder.join(&name), "old").unwrap();
            drop(write(&name));
            assert_eq!(state(), (b"old".into(), 1));
            let (first, second) = (write(&name), write(&name));
            first.commit().and(second.commit()).unwrap();
            assert_eq!(state(), (b"new".into(), 1));
        });
    }

    #[test]
    fn links_are_followed_and_the_mode_is_kept() {
        both_ways(|folder, write| {
            let file = folder.join("file");
            symlink("file", folder.join("near")).and(symlink("near", folder.join("far"))).unwrap();
            write("far").commit().unwrap();
            fs::write(&file, "old").unwrap();
            fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
            write("far").commit().unwrap();
            assert_eq!(fs::read(&file).unwrap(), b"new");
            assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
            assert!(folder.join("near").is_symlink() && folder.join("far").is_symlink());
        });
    }
}
