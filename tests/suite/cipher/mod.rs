//! Tests of cipher.
