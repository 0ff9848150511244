//! `INFO` and `CONFIG`.

use std::fmt::{Display, Write};

use super::args::{Args, Keyword};
use super::replication::ReplicationStatus;
use super::session::Context;
use super::topology::address;
use super::{Result, persistence, quote, refusal, scan};
use crate::resp::Reply;
use crate::{glob, limits};

/// The Redis whose commands we have. Clients choose what to send by it.
pub const REDIS_VERSION: &str = "7.0.0";

pub fn mode(cx: &Context) -> &'static str {
    if cx.host.backend.member().is_some() { "cluster" } else { "standalone" }
}

/// The text of `INFO`, with the sections that the client did not ask for left out.
struct Report<'a> {
    wanted: Args<'a>,
    showing: bool,
    text: String,
}

impl Report<'_> {
    fn section(&mut self, title: &str) -> &mut Self {
        let names_it = |word: &&[u8]| {
            word.eq_ignore_ascii_case(title.as_bytes())
                || matches!(Keyword::new(word).as_str(), "all" | "default" | "everything")
        };
        self.showing = self.wanted.is_empty() || self.wanted.iter().any(names_it);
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
    let (host, usage) = (&*cx.host, cx.host.backend.usage());
    let mut report = Report { wanted: &args[1..], showing: false, text: String::new() };
    report
        .section("Server")
        .line("redis_version", REDIS_VERSION)
        .line("slotwise_version", env!("CARGO_PKG_VERSION"))
        .line("redis_mode", mode(cx))
        .line("process_id", std::process::id())
        .line("tcp_port", host.address.port())
        .line("uptime_in_seconds", host.started.elapsed().as_secs())
        .section("Clients")
        .line("connected_clients", host.clients.len())
        .line("maxclients", limits::CONNECTIONS)
        .line("blocked_clients", host.blocked_clients)
        .section("Memory");
    if report.showing {
        let resident = memory_stats::memory_stats().map_or(0, |process| process.physical_mem);
        // Without a bound, no value is weighed.
        report
            .line("used_memory", usage.bytes.unwrap_or(resident))
            .line("used_memory_rss", resident);
    }
    report.line("maxmemory", usage.max_bytes.unwrap_or(0)).section("Persistence");
    folder(cx, &mut report);
    report
        .section("Stats")
        .line("total_connections_received", host.connections_received)
        .line("total_commands_processed", host.commands_processed)
        .line("expired_keys", usage.stats.expirations)
        .line("evicted_keys", usage.stats.evictions)
        .line("keyspace_hits", usage.stats.hits)
        .line("keyspace_misses", usage.stats.misses);
    replication(cx, report.section("Replication"))?;
    report.section("Cluster").line("cluster_enabled", u8::from(host.backend.member().is_some()));
    report.section("Keyspace");
    if usage.keys > 0 {
        report.line("db0", format_args!("keys={}", usage.keys));
    }
    out.text(&report.text);
    Ok(())
}

fn folder(cx: &Context, report: &mut Report) {
    let status = report.showing.then(|| persistence::status(cx)).flatten();
    let verdict = |failure: &Option<_>| if failure.is_some() { "err" } else { "ok" };
    report
        .line("loading", 0)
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

/// The settings of Redis that have a true answer here.
fn settings(cx: &Context) -> Vec<(&'static str, String)> {
    let (member, folder) = (cx.host.backend.member(), persistence::status(cx));
    let mut settings = vec![
        ("appendonly", if folder.is_some() { "yes" } else { "no" }.into()),
        ("bind", cx.host.address.ip().to_string()),
        ("cluster-databases", "1".into()),
        ("cluster-enabled", if member.is_some() { "yes" } else { "no" }.into()),
        ("databases", "1".into()),
        ("maxclients", limits::CONNECTIONS.to_string()),
        ("maxmemory", cx.host.backend.usage().max_bytes.unwrap_or(0).to_string()),
        ("port", cx.host.address.port().to_string()),
        ("proto-max-bulk-len", limits::STRING_BYTES.to_string()),
        ("save", String::new()),
        ("timeout", "0".into()),
    ];
    let node_timeout = member.map(|member| member.node_timeout().as_millis().to_string());
    settings.extend(node_timeout.map(|millis| ("cluster-node-timeout", millis)));
    settings
        .extend(folder.map(|it| ("appendfsync", persistence::fsync_name(it.durability).into())));
    settings
}

pub fn config_get(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let patterns = args[2..].iter().map(|word| Ok(scan::pattern(word)?.to_ascii_lowercase()));
    let patterns = patterns.collect::<Result<Vec<_>>>()?;
    let mut settings = settings(cx);
    settings
        .retain(|(name, _)| patterns.iter().any(|pattern| glob::matches(pattern, name.as_bytes())));
    out.map(settings.len());
    settings.iter().for_each(|(name, value)| out.field(name).bulk(value));
    Ok(())
}

/// Settings are fixed when the cluster is built, so the only value to set is the one in force.
pub fn config_set(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let ((pairs, []), settings) = (args[2..].as_chunks(), settings(cx)) else {
        return Err(super::Refusal::SYNTAX);
    };
    for [name, value] in pairs {
        let name = quote(name).to_ascii_lowercase();
        let Some((_, current)) = settings.iter().find(|(known, _)| *known == name) else {
            return Err(refusal!(
                "Unknown option or number of arguments for CONFIG SET - '{name}'"
            ));
        };
        if current.as_bytes() != *value {
            return Err(refusal!(
                "CONFIG SET failed (possibly related to argument '{name}') - can't set immutable config"
            ));
        }
    }
    out.ok();
    Ok(())
}
