//! A KV cache on PJRT devices.
