//! Jobs that split into calls of your functions, and reduce their results.
