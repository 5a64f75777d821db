//! Prints what the block cache itself costs: `cargo run --release -p trimtab-io --example cache_bench`.
//!
//! The source is a local file in the page cache, so that no mount's speed hides that cost.

use std::error::Error;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use trimtab_io::cache::{BlockCache, CacheSettings, CachedFile, MountedFile};

const BYTES: u64 = 256 << 20;

fn seconds(read_at: impl Fn(u64, &mut [u8]) -> io::Result<usize>) -> io::Result<f64> {
    let (start, mut buffer) = (Instant::now(), vec![0; 256 << 10]);
    for offset in (0..BYTES).step_by(buffer.len()) {
        read_at(offset, std::hint::black_box(&mut buffer))?;
    }
    Ok(start.elapsed().as_secs_f64())
}

fn report(name: &str, seconds: f64) {
    println!("| {name} | {:.1} |", BYTES as f64 / seconds / 1e9);
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("input");
    io::copy(&mut io::repeat(7).take(BYTES), &mut File::create(&path)?)?;
    let source = MountedFile::new(&path)?.settled_after(Duration::ZERO);
    println!("| Read | GB/s |\n|---|---|");
    let plain = File::open(&path)?;
    report("Without the cache", seconds(|offset, buffer| plain.read_at(buffer, offset))?);
    let pass = |file: &CachedFile| seconds(|offset, buffer| file.read_at(offset, buffer));
    let on_disk = CacheSettings { folder: Some(folder.path().into()), ..Default::default() };
    for name in ["Miss, saved to disk", "Hit on disk"] {
        report(name, pass(&BlockCache::new(&on_disk)?.open(source.clone())?)?);
    }
    let in_memory = CacheSettings { memory_bytes: 2 * BYTES, ..Default::default() };
    let file = BlockCache::new(&in_memory)?.open(source)?;
    pass(&file)?;
    report("Hit in memory", pass(&file)?);
    Ok(())
}
