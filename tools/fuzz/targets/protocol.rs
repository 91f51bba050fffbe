#![no_main]

use wmk::fuzzing::protocol;
use wmk_damage::transcript::play;

wmk_fuzz::target!(wmk_fuzz::seed_with("protocol", Vec::new()), |input| protocol::check(input, play));
