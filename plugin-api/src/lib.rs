//! The plugin interface and profile schema of the wmk profiler.
