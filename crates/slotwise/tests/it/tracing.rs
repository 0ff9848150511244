//! The events of the feature `tracing`.

use std::{
    fmt::{Debug, Write},
    sync::{Arc, Mutex},
};

use slotwise::{Cache, CacheBuilder, ManualClock};
use tracing::{Event, Metadata, Subscriber, field::Field, span};

/// Writes each event as one line.
#[derive(Default)]
struct Lines(Mutex<Vec<String>>);

impl Subscriber for Lines {
    fn event(&self, event: &Event<'_>) {
        let mut line = event.metadata().level().to_string();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            write!(line, " {field}={value:?}").unwrap()
        });
        self.0.lock().unwrap().push(line);
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "slotwise"
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

fn events_of(builder: CacheBuilder<u64>) -> Vec<String> {
    let (cache, lines) =
        (builder.name("pages").clock(ManualClock::new()).build(), Arc::new(Lines::default()));
    // With only one subscriber, `tracing` would let other tests' threads decide which events are on.
    let _second = tracing::Dispatch::new(Lines::default());
    tracing::subscriber::with_default(lines.clone(), || {
        _ = cache.try_get_or_insert_with("secret\n", || Err("secret"));
        cache.get_or_insert_with("secret\n", || 1);
        cache.invalidate_prefix("secret");
    });
    lines.0.lock().unwrap().clone()
}

#[test]
fn events_hold_a_key_only_on_request_and_then_as_text() {
    assert_eq!(
        events_of(Cache::builder()),
        [
            r#"WARN message=load failed cache="pages" keys=1 time=0ns"#,
            r#"DEBUG message=loaded cache="pages" keys=1 time=0ns"#,
            r#"DEBUG message=invalidated cache="pages" by="prefix" removed=1"#,
        ]
    );
    let with_keys = events_of(Cache::builder().trace_keys());
    assert!(with_keys[0].contains(r"secret\\n"), "{with_keys:?}");
}
