//! What the targets in `fuzz/` check. Each takes any bytes, panics if a property does not hold, and
//! tells whether the bytes got past the parser.

mod keys;
mod plans;
#[cfg(feature = "formats")]
mod rows;
mod shuffle_files;

pub use crate::cluster::fuzz::cluster_frames;
pub use crate::executor::fuzz::worker_frames;
#[cfg(feature = "formats")]
pub use crate::table::fuzz::table_manifests;
#[cfg(feature = "formats")]
pub use crate::text::fuzz::columns;
pub use crate::unit::fuzz::unit_manifests;
pub use keys::keys;
pub use plans::plans;
#[cfg(feature = "formats")]
pub use rows::{csv, json_lines};
pub use shuffle_files::shuffle_files;

pub(crate) fn scratch() -> trimtab_io::Scratch {
    trimtab_io::Scratch::create(&std::env::temp_dir()).unwrap()
}

#[cfg(feature = "formats")]
#[test]
fn the_seeds_get_past_their_parsers() {
    macro_rules! seeds {
        ($($target:ident),*) => {$(
            let seed = include_bytes!(concat!("../../../../fuzz/seeds/", stringify!($target)));
            assert!($target(seed), stringify!($target));
        )*};
    }
    seeds!(columns, csv, json_lines, plans, shuffle_files, table_manifests, unit_manifests);
    // In postcard, zeros are the least value of any type.
    assert!([keys, worker_frames, cluster_frames].iter().all(|target| target(&[0; 64])));
}
