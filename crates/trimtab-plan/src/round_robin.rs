//! In which order are splits on outside servers read?
