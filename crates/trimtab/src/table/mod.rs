//! Parquet files that are partitioned by a key.
