#![no_main]

use wmk::fuzzing::npz;

wmk_fuzz::target!(wmk_fuzz::seed_with("npz", npz::seeds()), npz::check);
