//! `trimtab simulate`.
