//! `trimtab table`.
