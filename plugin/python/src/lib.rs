//! A front door.
