//! Tests of sparse.
