//! The settings of property tests.

use proptest::test_runner::{Config, RngSeed};

/// Each run tries new cases. A test that fails prints its seed, which `PROPTEST_RNG_SEED` takes to run it again.
pub fn config(cases: u32) -> Config {
    let from_env = Config::default();
    let seed = match from_env.rng_seed {
        RngSeed::Fixed(seed) => seed,
        RngSeed::Random => jiff::Timestamp::now().as_millisecond() as u64,
    };
    println!("PROPTEST_RNG_SEED={seed}");
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() { from_env.cases } else { cases };
    Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_global_rejects: u32::MAX,
        ..from_env
    }
}
