//! The `wgpu` crate behind a C ABI. `../../wgpu_crate.h` declares each function and type, and says
//! what it means; the two must agree. Whatever decides anything is on the C++ side.

mod abi;
mod adapters;
mod commands;
mod device;
