//! How do rows become bytes?
