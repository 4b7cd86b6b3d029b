//! Tests of legalize.
