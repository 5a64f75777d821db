//! Rows with named columns: CSV, JSON Lines, Parquet and Arrow.
