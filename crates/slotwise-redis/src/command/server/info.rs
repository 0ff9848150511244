//! `INFO`.

use std::fmt::{Display, Write};

use super::Context;
use super::{Result, persistence};
use crate::command::args::{Args, Keyword};
use crate::command::cluster::replication::ReplicationStatus;
use crate::command::cluster::topology::address;
use crate::host::{Kind, Number, unix_time};
use crate::resp::Reply;

/// What Valkey says of itself. Clients choose what to send by it.
pub const REDIS_VERSION: &str = "7.2.4";

const MOST_KEYS_COUNTED: usize = 100_000;

pub fn mode(cx: &Context) -> &'static str {
    if cx.backend.member().is_some() { "cluster" } else { "standalone" }
}

/// The text of `INFO`, with the sections that the client did not ask for left out.
struct Report<'a> {
    wanted: Args<'a>,
    showing: bool,
    text: String,
}

impl Report<'_> {
    fn section(&mut self, title: &str) -> &mut Self {
        let is_default = title != "Commandstats";
        let names_it = |word: &&[u8]| match Keyword::new(word).as_str() {
            "all" | "everything" => true,
            "default" => is_default,
            _ => word.eq_ignore_ascii_case(title.as_bytes()),
        };
        self.showing = self.wanted.is_empty() && is_default || self.wanted.iter().any(names_it);
        if self.showing {
            let gap = if self.text.is_empty() { "" } else { "\r\n" };
            _ = write!(self.text, "{gap}# {title}\r\n");
        }
        self
    }

    fn line(&mut self, name: &str, value: impl Display) -> &mut Self {
        if self.showing {
            _ = write!(self.text, "{name}:{value}\r\n");
        }
        self
    }
}

pub fn info(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let (host, usage) = (&*cx.host, cx.backend.usage());
    let mut report = Report { wanted: &args[1..], showing: false, text: String::new() };
    report
        .section("Server")
        .line("redis_version", REDIS_VERSION)
        .line("slotwise_version", env!("CARGO_PKG_VERSION"))
        .line("redis_mode", mode(cx))
        .line("process_id", std::process::id())
        .line("run_id", format!("{:040x}", host.run_id))
        .line("arch_bits", usize::BITS)
        .line("tcp_port", host.address.port())
        .line("server_time_usec", unix_time().as_micros())
        .line("uptime_in_seconds", host.started.elapsed().as_secs())
        .line("uptime_in_days", host.started.elapsed().as_secs() / 86_400);
    clients(cx, report.section("Clients"));
    report.section("Memory");
    if report.showing {
        let resident = memory_stats::memory_stats().map_or(0, |process| process.physical_mem);
        // Without a bound, no value is weighed.
        report
            .line("used_memory", usage.bytes.unwrap_or(resident))
            .line("used_memory_rss", resident);
    }
    #[cfg(feature = "lua")]
    crate::command::scripting::figures(cx)
        .into_iter()
        .for_each(|(name, count)| _ = report.line(name, count));
    report
        .line("maxmemory", host.settings[Number::MaxMemory])
        .line("maxmemory_policy", host.settings.policy);
    folder(cx, report.section("Persistence"));
    stats(cx, usage.stats, report.section("Stats"));
    replication(cx, report.section("Replication"))?;
    report.section("Commandstats");
    for (name, it) in std::collections::BTreeMap::from_iter(&host.stats.by_command)
        .into_iter()
        .filter(|it| !it.0.is_empty())
    {
        let (micros, calls, rejected, failed) =
            (it.time.as_micros(), it.calls, it.rejected, it.failed);
        let each = micros as f64 / calls.max(1) as f64;
        let counts = format!(
            "calls={calls},usec={micros},usec_per_call={each:.2},rejected_calls={rejected},failed_calls={failed}"
        );
        report.line(&format!("cmdstat_{name}"), counts);
    }
    report.section("Errorstats");
    host.stats.by_error.iter().for_each(|(code, count)| {
        _ = report.line(&format!("errorstat_{code}"), format_args!("count={count}"))
    });
    report.section("Cluster").line("cluster_enabled", u8::from(host.backend.member().is_some()));
    if report.section("Keyspace").showing && usage.keys > 0 {
        // No count is kept, and clients call INFO often.
        let expires = (usage.keys <= MOST_KEYS_COUNTED)
            .then(|| format!(",expires={}", host.backend.count_deadlines()));
        report.line("db0", format_args!("keys={}{}", usage.keys, expires.unwrap_or_default()));
    }
    out.text(&report.text);
    Ok(())
}

fn clients(cx: &Context, report: &mut Report) {
    let host = &*cx.host;
    let sessions = || host.clients.iter().map(|client| &client.session).chain([&*cx.session]);
    let watched = sessions().flat_map(|it| it.watches.by_key.keys());
    report
        .line("connected_clients", host.clients.len() + 1)
        .line("maxclients", host.settings[Number::MaxClients])
        .line("blocked_clients", host.waiting.len() + host.stats.held_clients)
        .line("tracking_clients", host.tracking.clients.len())
        .line("pubsub_clients", sessions().filter(|it| it.is_subscribed()).count())
        .line("watching_clients", sessions().filter(|it| !it.watches.by_key.is_empty()).count())
        .line("total_watched_keys", foldhash::HashSet::from_iter(watched).len())
        .line("total_blocking_keys", host.waiting.key_count())
        .line(
            "paused_actions",
            ["none", "write", "all"]
                [usize::from(host.is_paused(true)) + usize::from(host.is_paused(false))],
        );
}

fn stats(cx: &Context, store: slotwise_core::Stats, report: &mut Report) {
    let (host, before) = (&*cx.host, cx.host.stats.store_before);
    report
        .line("total_connections_received", host.stats.connections)
        .line("total_commands_processed", host.stats.commands)
        .line("rejected_connections", host.stats.rejected_connections)
        .line("evicted_scripts", host.stats.evicted_scripts)
        .line("expired_keys", store.expirations.saturating_sub(before.expirations))
        .line("expired_fields", host.stats.expired_fields)
        .line("evicted_keys", store.evictions.saturating_sub(before.evictions))
        .line("keyspace_hits", store.hits.saturating_sub(before.hits))
        .line("keyspace_misses", store.misses.saturating_sub(before.misses))
        .line("pubsub_channels", host.channels.names(Kind::Channel).len())
        .line("pubsub_patterns", host.channels.names(Kind::Pattern).len())
        .line("pubsubshard_channels", host.channels.names(Kind::Shard).len())
        .line("tracking_total_keys", host.tracking.readers.len())
        .line(
            "tracking_total_items",
            host.tracking.readers.values().map(|ids| ids.len()).sum::<usize>(),
        )
        .line("tracking_total_prefixes", host.tracking.prefixes.len())
        .line("total_error_replies", host.stats.errors)
        .line("client_output_buffer_limit_disconnections", host.clients.cut_off);
}

fn folder(cx: &Context, report: &mut Report) {
    let status = report.showing.then(|| persistence::status(cx)).flatten();
    let verdict = |failure: &Option<_>| if failure.is_some() { "err" } else { "ok" };
    report
        .line("loading", 0)
        .line("rdb_changes_since_last_save", cx.host.stats.changes)
        .line("rdb_bgsave_in_progress", 0)
        .line("rdb_last_save_time", persistence::saved_at(cx))
        .line("aof_enabled", u8::from(status.is_some()))
        .line(
            "aof_rewrite_in_progress",
            u8::from(status.as_ref().is_some_and(|it| it.is_compacting)),
        );
    if let Some(status) = status {
        report
            .line("rdb_last_bgsave_status", verdict(&status.failure))
            .line("rdb_last_load_keys_loaded", status.opened.loaded)
            .line("rdb_last_load_keys_expired", status.opened.expired)
            .line("aof_rewrites", status.compactions)
            .line("aof_last_bgrewrite_status", verdict(&status.compaction_failure))
            .line("aof_last_write_status", verdict(&status.failure))
            .line("aof_current_size", status.bytes);
    }
}

fn replication(cx: &Context, report: &mut Report) -> Result {
    let ReplicationStatus { offset, master, replicas } = ReplicationStatus::of(cx);
    report.line("role", if master.is_some() { "slave" } else { "master" });
    if let Some(master) = master {
        let address = address(cx, master.id)?;
        report
            .line("master_host", address.ip())
            .line("master_port", address.port())
            .line("master_link_status", if master.is_connected { "up" } else { "down" })
            .line("slave_repl_offset", offset);
    }
    report.line("connected_slaves", replicas.len());
    for (index, replica) in replicas.iter().enumerate() {
        let address = address(cx, replica.id)?;
        let (ip, port, offset) = (address.ip(), address.port(), replica.offset);
        let lag = replica.silent_for.as_secs();
        let state = format!("ip={ip},port={port},state=online,offset={offset},lag={lag}");
        report.line(&format!("slave{index}"), state);
    }
    report.line("master_repl_offset", offset);
    Ok(())
}
