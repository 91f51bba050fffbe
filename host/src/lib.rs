//! The `wmk` command. Its interfaces are the command line and the report; plugins use `wmk-plugin-api`.

mod error;
mod home;
mod report;
mod staged;
mod units;
