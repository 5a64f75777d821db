//! The block cache, over real files.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use tempfile::TempDir;
use trimtab_io::cache::{BlockCache, CacheSettings, CachedFile, MountedFile, RemoteFile, Version};
use trimtab_plan::affinity::BlockGroups;
use trimtab_plan::stable_hash;

const BLOCK: usize = 4096;
/// Longer than a tick of the kernel's clock.
const SETTLING: Duration = Duration::from_millis(25);
/// Tells a test that it is a worker process, and in which folder.
const WORKER: &str = "TRIMTAB_TEST_CACHE_WORKER";

fn noise(length: usize, seed: u64) -> Vec<u8> {
    let word = |at: u64| stable_hash([seed, at].map(u64::to_le_bytes).as_flattened()).to_le_bytes();
    (0..).flat_map(word).take(length).collect()
}

fn write_input(folder: &Path, bytes: &[u8]) {
    fs::write(folder.join("input"), bytes).unwrap();
    thread::sleep(2 * SETTLING);
}

fn folder_with(length: usize) -> (TempDir, Vec<u8>) {
    let (folder, bytes) = (tempfile::tempdir().unwrap(), noise(length, 0));
    write_input(folder.path(), &bytes);
    (folder, bytes)
}

fn input(folder: impl AsRef<Path>) -> MountedFile {
    MountedFile::new(&folder.as_ref().join("input")).unwrap().settled_after(SETTLING)
}

/// The bounds are in blocks, of which some room goes to bookkeeping.
fn settings(folder: impl AsRef<Path>, memory: usize, disk: usize) -> CacheSettings {
    CacheSettings {
        groups: BlockGroups::new(BLOCK as u64, 32).unwrap(),
        memory_bytes: (memory * BLOCK) as u64,
        folder: Some(folder.as_ref().join("cache")),
        disk_bytes: (disk * BLOCK) as u64,
    }
}

fn open(folder: impl AsRef<Path>, memory: usize, disk: usize) -> (BlockCache, CachedFile) {
    let cache = BlockCache::new(&settings(&folder, memory, disk)).unwrap();
    let file = cache.open(input(folder)).unwrap();
    (cache, file)
}

fn read(file: &CachedFile, offset: usize, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    let length = file.read_at(offset as u64, &mut bytes)?;
    bytes.truncate(length);
    Ok(bytes)
}

fn read_all(file: &CachedFile) -> Vec<u8> {
    read(file, 0, file.version().size as usize + 1).unwrap()
}

fn only_entry(folder: &Path) -> PathBuf {
    let entries: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(entries.len(), 1, "{entries:?}");
    entries[0].clone()
}

fn cache_file(folder: &TempDir) -> PathBuf {
    only_entry(&only_entry(&folder.path().join("cache")))
}

/// Runs the calling test again in another process, after some shell commands.
fn worker(folder: &TempDir, preamble: &str) -> impl FnOnce() + use<> {
    let child = Command::new("sh")
        .args(["-c", &format!("{preamble} exec \"$0\" --exact \"$1\"")])
        .arg(std::env::current_exe().unwrap())
        .arg(thread::current().name().unwrap())
        .env(WORKER, folder.path())
        .stdout(std::process::Stdio::piped())
        .spawn();
    || {
        let output = String::from_utf8(child.unwrap().wait_with_output().unwrap().stdout).unwrap();
        assert!(output.contains("ok. 1 passed"), "{output}");
    }
}

#[test]
fn blocks_come_from_the_source_then_memory_then_disk_in_the_next_run() {
    let (folder, bytes) = folder_with(40 * BLOCK + 7);
    let (cache, file) = open(&folder, 100, 100);
    assert!(read_all(&file) == bytes && read_all(&file) == bytes);
    let counts = cache.counts();
    assert_eq!((counts.misses, counts.fetches, counts.memory_hits), (41, 1, 41));
    assert_eq!(counts.fetched_bytes, bytes.len() as u64);
    let (cache, file) = open(&folder, 100, 100);
    assert!(read_all(&file) == bytes);
    assert_eq!((cache.counts().misses, cache.counts().disk_hits), (0, 41));
}

#[test]
fn each_run_of_missing_blocks_is_one_fetch_and_residency_lists_the_rest() {
    let (folder, bytes) = folder_with(20 * BLOCK + 1);
    for (memory, disk) in [(100, 0), (0, 100)] {
        let (cache, file) = open(&folder, memory, disk);
        read(&file, 5 * BLOCK + 1, BLOCK).unwrap();
        read(&file, 20 * BLOCK, 9).unwrap();
        let block = BLOCK as u64;
        assert_eq!(
            cache.residency()[&file.content()],
            [5 * block..7 * block, 20 * block..20 * block + 1]
        );
        assert!(read_all(&file) == bytes);
        assert_eq!((cache.counts().fetches, cache.counts().misses), (4, 21));
    }
}

#[test]
fn any_read_agrees_with_the_file_within_any_bounds() {
    let (folder, bytes) = folder_with(70 * BLOCK + 123);
    for (memory, disk) in [(0, 0), (3, 0), (0, 3), (5, 40), (200, 200)] {
        let (cache, file) = open(&folder, memory, disk);
        for pair in noise(16 * 200, 1).as_chunks::<16>().0 {
            let random = u128::from_le_bytes(*pair);
            let (start, length) =
                (random as usize % (72 * BLOCK), (random >> 64) as usize % (5 * BLOCK));
            let expected = &bytes[start.min(bytes.len())..(start + length).min(bytes.len())];
            assert!(read(&file, start, length).unwrap() == expected);
            assert!(cache.counts().memory_bytes <= (memory * BLOCK) as u64);
        }
        // A cache of another size has replaced the last one.
        assert!(
            disk == 0 || cache_file(&folder).metadata().unwrap().len() <= (disk * BLOCK) as u64
        );
    }
}

#[test]
fn the_least_recently_used_block_is_evicted() {
    let (folder, _) = folder_with(50 * BLOCK);
    for (memory, disk) in [(8, 0), (0, 8)] {
        let (cache, file) = open(&folder, memory, disk);
        for block in 1..50 {
            read(&file, 0, 1).unwrap();
            read(&file, block * BLOCK, 1).unwrap();
        }
        assert_eq!(cache.counts().misses, 50);
        read(&file, BLOCK, 1).unwrap();
        assert_eq!(cache.counts().misses, 51);
    }
}

#[test]
fn a_changed_file_gives_neither_old_bytes_nor_a_mix() {
    let (folder, old) = folder_with(10 * BLOCK);
    let path = folder.path().join("input");
    let (cache, before) = open(&folder, 100, 100);
    read(&before, 0, 5 * BLOCK).unwrap();
    // The same inode, size and time of modification.
    let (new, modified) = (noise(old.len(), 1), path.metadata().unwrap().modified().unwrap());
    fs::write(&path, &new).unwrap();
    File::open(&path).unwrap().set_modified(modified).unwrap();
    thread::sleep(2 * SETTLING);
    assert!(read(&before, 0, 5 * BLOCK).unwrap() == old[..5 * BLOCK]);
    let error = read(&before, 0, 6 * BLOCK).unwrap_err().to_string();
    assert!(error.ends_with("input\" changed while it was being read"), "{error}");
    let after = cache.open(input(&folder)).unwrap();
    assert!(read_all(&after) == new && read_all(&open(&folder, 100, 100).1) == new);
    assert!(read(&before, 9 * BLOCK, 1).is_err());
}

#[test]
fn a_file_that_was_just_written_is_not_cached() {
    let (folder, bytes) = folder_with(3 * BLOCK);
    let cache = BlockCache::new(&settings(&folder, 100, 100)).unwrap();
    let file = cache.open(input(&folder).settled_after(Duration::from_secs(3600))).unwrap();
    assert!(read_all(&file) == bytes && read_all(&file) == bytes);
    assert!(cache.counts().misses == 6 && cache.residency().is_empty());
}

#[test]
fn damage_to_the_cache_only_costs_another_read() {
    let (folder, bytes) = folder_with(30 * BLOCK);
    let edit = |path: &Path| File::options().write(true).open(path).unwrap();
    let harms: [&dyn Fn(&Path); 6] = [
        &|path| edit(path).write_all_at(&noise(9, 2), 5 * BLOCK as u64).unwrap(),
        &|path| edit(path).write_all_at(&noise(300, 3), 10).unwrap(),
        &|path| edit(path).set_len(9 * BLOCK as u64 + 1).unwrap(),
        &|path| edit(path).set_len(0).unwrap(),
        &|path| fs::write(path, noise(90 * BLOCK, 4)).unwrap(),
        &|path| fs::remove_dir_all(path.parent().unwrap()).unwrap(),
    ];
    for (number, harm) in harms.iter().enumerate() {
        let (running, file) = open(&folder, 0, 100);
        assert!(read_all(&file) == bytes);
        let before = running.counts().misses;
        harm(&cache_file(&folder));
        assert!(read_all(&file) == bytes);
        assert_eq!(running.counts().damaged > 0, matches!(number, 0 | 2));
        let (next, file) = open(&folder, 0, 100);
        assert!(read_all(&file) == bytes && read_all(&file) == bytes);
        // What was harmed is fetched once, and is whole again after that.
        let misses = running.counts().misses - before + next.counts().misses;
        assert!((1..=30).contains(&misses), "harm {number} cost {misses} blocks");
    }
}

#[test]
fn a_disk_that_takes_no_more_only_costs_another_read() {
    if let Some(folder) = std::env::var_os(WORKER) {
        let (cache, file) = open(folder, 0, 200);
        assert!(read_all(&file) == noise(60 * BLOCK, 0) && read_all(&file) == noise(60 * BLOCK, 0));
        assert!(cache.counts().unsaved > 0 && cache.counts().disk_hits > 0, "{:?}", cache.counts());
    } else {
        worker(&folder_with(60 * BLOCK).0, "trap '' XFSZ; ulimit -f 101;")();
    }
}

#[test]
fn processes_share_the_disk_within_its_bound() {
    let bytes = noise(100 * BLOCK, 0);
    if let Some(folder) = std::env::var_os(WORKER) {
        let (_, file) = open(folder, 0, 40);
        for start in noise(3000, std::process::id().into()) {
            let start = usize::from(start) % 97 * BLOCK + 5;
            assert!(read(&file, start, 2 * BLOCK).unwrap() == bytes[start..][..2 * BLOCK]);
        }
        return;
    }
    let (folder, _) = folder_with(bytes.len());
    [(); 3].map(|()| worker(&folder, "")).into_iter().for_each(|finish| finish());
    assert!(cache_file(&folder).metadata().unwrap().len() <= 40 * BLOCK as u64);
    let (cache, file) = open(&folder, 0, 40);
    assert!(read_all(&file) == bytes && cache.counts().disk_hits > 20, "{:?}", cache.counts());
}

/// A mount that takes its time, and whose first read may fail.
struct Slow(MountedFile, AtomicBool);

impl RemoteFile for Slow {
    fn identity(&self) -> &str {
        self.0.identity()
    }

    fn version(&self) -> io::Result<Version> {
        self.0.version()
    }

    fn read_at(&self, version: &Version, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        thread::sleep(SETTLING);
        if self.1.swap(false, Ordering::Relaxed) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.0.read_at(version, offset, buffer)
    }
}

#[test]
fn concurrent_readers_fetch_a_block_once_and_outlive_a_failed_fetch() {
    let (folder, bytes) = folder_with(24 * BLOCK);
    for fails_once in [false, true] {
        let cache = BlockCache::new(&settings(&folder, 100, 0)).unwrap();
        let file = cache.open(Slow(input(&folder), fails_once.into())).unwrap();
        let (file, bytes, start) = (&file, &bytes, &Barrier::new(8));
        let failures = thread::scope(|scope| {
            let readers = [0, 0, 0, 3, 3, 9, 9, 20].map(|block| {
                scope.spawn(move || {
                    start.wait();
                    let found = read(file, block * BLOCK, bytes.len());
                    found.map(|found| assert!(found == bytes[block * BLOCK..]))
                })
            });
            readers.map(|reader| reader.join().unwrap()).iter().filter(|read| read.is_err()).count()
        });
        assert_eq!((failures, cache.counts().misses), (fails_once.into(), 24));
    }
}

#[test]
fn the_cache_is_private_and_refuses_a_folder_that_is_not() {
    let (folder, _) = folder_with(1);
    open(&folder, 1, 10);
    let file = cache_file(&folder);
    let private = file.parent().unwrap();
    assert_eq!(
        [&file, private].map(|path| path.metadata().unwrap().mode() & 0o777),
        [0o600, 0o700]
    );
    fs::set_permissions(private, fs::Permissions::from_mode(0o755)).unwrap();
    let error = BlockCache::new(&settings(&folder, 1, 10)).err().unwrap().to_string();
    assert!(error.ends_with("only this user can enter"), "{error}");
}

#[test]
fn an_empty_file_is_read_and_a_missing_one_or_a_folder_is_named() {
    let (folder, _) = folder_with(0);
    let (cache, file) = open(&folder, 1, 10);
    assert!(read_all(&file).is_empty());
    for (name, cause) in [("missing", "No such file"), ("cache", "not a regular file")] {
        let file = MountedFile::new(&folder.path().join(name)).unwrap();
        let error = cache.open(file).err().unwrap().to_string();
        assert!(error.contains(name) && error.contains(cause), "{error}");
    }
}
