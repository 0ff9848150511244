//! A cache of files on disk, whose task deletes each file that leaves it:
//! `cargo run -p slotwise-example-service --example files`.

use std::{error::Error, io, path::PathBuf};

use slotwise::{Cache, Removal, Removals};
use tokio::fs;

#[derive(Clone)]
struct CachedFile {
    path: PathBuf,
    bytes: usize,
}

/// Runs until the cache is dropped.
async fn delete_files(mut removals: Removals<CachedFile>) -> io::Result<()> {
    while let Some(removal) = removals.recv().await {
        match removal {
            Removal::Left(_key, file, cause) => {
                println!("{cause:?}: {} bytes", file.bytes);
                fs::remove_file(file.path).await?;
            }
            Removal::Missed(count) => {
                eprintln!("the queue was full, so {count} files stay on disk")
            }
            _ => {}
        }
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let (listener, removals) = Removals::channel(10_000);
    let deleter = tokio::spawn(delete_files(removals));
    // The bound is on the disk's bytes.
    let files = Cache::<CachedFile>::builder()
        .max_bytes(35_000, |_, file| file.bytes)
        .on_removal(listener)
        .build();

    for (download, name) in ["a", "b", "c", "a", "d", "e"].into_iter().enumerate() {
        let Err(guard) = files.get_or_guard_async(name).await else { continue };
        // Each download has a file of its own, so a late deletion never hits a newer one.
        let path = folder.path().join(download.to_string());
        fs::write(&path, [0; 10_000]).await?;
        // The listener hears only of values that were stored.
        if !matches!(guard.insert(CachedFile { path: path.clone(), bytes: 10_000 }), Ok(true)) {
            fs::remove_file(path).await?;
        }
    }

    let cached = files.len();
    drop(files);
    deleter.await??;
    assert_eq!((cached, folder.path().read_dir()?.count()), (3, 3));
    Ok(())
}

#[test]
fn only_the_cached_files_stay_on_disk() {
    main().unwrap();
}
