//! Prints what the block cache itself costs: `cargo run --release -p trimtab-io --example cache_bench`.
//!
//! The source is a local file in the page cache, so that no mount's speed hides that cost.

use std::error::Error;
use std::fs::File;
use std::io::{self, Read};
use std::time::{Duration, Instant};

use trimtab_io::cache::{BlockCache, CacheSettings, MountedFile};

const BYTES: u64 = 256 << 20;

fn report(name: &str, mut reader: impl Read) -> io::Result<()> {
    let (start, mut buffer) = (Instant::now(), vec![0; 256 << 10]);
    while reader.read(std::hint::black_box(&mut buffer))? > 0 {}
    println!("| {name} | {:.1} |", BYTES as f64 / start.elapsed().as_secs_f64() / 1e9);
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("input");
    io::copy(&mut io::repeat(7).take(BYTES), &mut File::create(&path)?)?;
    let source = MountedFile::new(&path)?.settled_after(Duration::ZERO);
    println!("| Read | GB/s |\n|---|---|");
    report("Without the cache", File::open(&path)?)?;
    let on_disk = CacheSettings { folder: Some(folder.path().into()), ..Default::default() };
    for name in ["Miss, saved to disk", "Hit on disk"] {
        report(name, BlockCache::new(&on_disk)?.open(source.clone())?.reader())?;
    }
    let in_memory = CacheSettings { memory_bytes: 2 * BYTES, ..Default::default() };
    let file = BlockCache::new(&in_memory)?.open(source)?;
    io::copy(&mut file.reader(), &mut io::sink())?;
    Ok(report("Hit in memory", file.reader())?)
}
