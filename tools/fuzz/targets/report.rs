#![no_main]

use std::sync::LazyLock;

use wmk::fuzzing::{protocol, report};
use wmk_damage::transcript::play;

/// The report of each sample, as far as the plugins' targets have left them for `protocol`.
static SAMPLES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    wmk_fuzz::seed_with("protocol", Vec::new());
    wmk_fuzz::samples_of("protocol").iter().filter_map(|sent| protocol::check(sent, play)).collect()
});

wmk_fuzz::target!(wmk_fuzz::seed_with("report", SAMPLES.clone()), |input| report::check(input, &SAMPLES[0]));
