//! The codec against an independent one, the `amq-protocol` crate, and against input that no client should send.

mod bad_input;
mod content;
mod frames;
mod methods;
mod support;
