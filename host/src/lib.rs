//! The `wmk` command. Its interfaces are the command line and the report; plugins use `wmk-plugin-api`.

mod error;
mod fetch;
mod graph;
mod hardware;
mod home;
mod model;
mod render;
mod report;
mod runtime;
mod staged;
mod trace;
mod units;
