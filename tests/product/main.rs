//! Tests of the built binary and of the source tree, in one executable because linking is slow.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod doctor;
mod layers;
mod security;
mod running;
mod top;
mod web;
