//! The `wmk` command. Its interfaces are the command line and the report; plugins use `wmk-plugin-api`.

mod analyse;
mod error;
mod fetch;
mod graph;
mod hardware;
mod home;
mod model;
mod reduce;
mod render;
mod report;
mod runtime;
mod staged;
mod stats;
mod trace;
mod units;
