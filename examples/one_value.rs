//! A cache of one value, an access token that many threads share: `cargo run --example one_value`.

use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    thread,
    time::Duration,
};

use slotwise::{Cache, ManualClock};

fn main() {
    // The example moves time itself. A real app leaves the clock out.
    let clock = ManualClock::new();
    let cache =
        Cache::builder().time_to_live(Duration::from_secs(600)).clock(clock.clone()).build();

    let logins = AtomicU32::new(0);
    let log_in = || format!("token-{}", logins.fetch_add(1, Relaxed) + 1);
    // There is one value, so the key is `()`.
    let token = || cache.get_or_insert_with((), log_in);

    // One thread logs in, and the others wait for its token.
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(token(), "token-1"));
        }
    });

    clock.advance(Duration::from_secs(600));
    assert_eq!(token(), "token-2");

    // When the server refuses the token, drop it.
    cache.remove(());
    assert_eq!(token(), "token-3");
    println!("10 requests needed {} logins", logins.load(Relaxed));
}

#[test]
fn one_login_serves_until_the_token_expires_or_is_dropped() {
    main();
}
