//! The commands on connections, the node and the cluster.

use super::{container, control, node, session};
use crate::command::cluster::{orders, replication, slot_stats, topology};
use crate::command::data::keyspace;
use crate::command::run::transaction;
use crate::command::server::{
    acl, clients, config, connection, describe, info, monitor, persistence, pubsub, sync, tracking,
};
use crate::command::table::keys::{key, range};
use crate::command::table::{Command, Run, flags::*, usage::*};
use crate::host::Kind;

#[rustfmt::skip]
pub const TRANSACTIONS: &[Command] = &[
    control("discard", 1, FAST | TRANSACTION | NO_SCRIPT | ALLOW_BUSY, transaction::discard),
    control("exec", 1, TRANSACTION | NO_SCRIPT, transaction::exec),
    control("multi", 1, FAST | TRANSACTION | NO_SCRIPT | NO_MULTI | ALLOW_BUSY, transaction::multi),
    session("unwatch", 1, FAST | TRANSACTION | NO_SCRIPT | ALLOW_BUSY, transaction::unwatch),
    control("watch", -2, FAST | TRANSACTION | NO_SCRIPT | NO_MULTI | ALLOW_BUSY, transaction::watch).with_keys(&[range(1, -1, 1, RO)]),
];

#[rustfmt::skip]
pub const CHANNELS: &[Command] = &[
    session("psubscribe", -2, PUBSUB | NO_SCRIPT, |cx, args, out| pubsub::subscribe(cx, args, out, Kind::Pattern)),
    session("publish", 3, PUBSUB | FAST | MAY_WRITE, |cx, args, out| pubsub::publish(cx, args, out, false)),
    container("pubsub", &[
        session("pubsub|channels", -2, PUBSUB, |cx, args, out| pubsub::channels(cx, args, out, Kind::Channel)),
        session("pubsub|help", 2, SLOW, describe::help),
        session("pubsub|numpat", 2, PUBSUB, pubsub::numpat),
        session("pubsub|numsub", -2, PUBSUB, |cx, args, out| pubsub::numsub(cx, args, out, Kind::Channel)),
        session("pubsub|shardchannels", -2, PUBSUB, |cx, args, out| pubsub::channels(cx, args, out, Kind::Shard)),
        session("pubsub|shardnumsub", -2, PUBSUB, |cx, args, out| pubsub::numsub(cx, args, out, Kind::Shard)),
    ]),
    session("punsubscribe", -1, PUBSUB | NO_SCRIPT, |cx, args, out| pubsub::unsubscribe(cx, args, out, Kind::Pattern)),
    session("spublish", 3, PUBSUB | FAST | MAY_WRITE, |cx, args, out| pubsub::publish(cx, args, out, true)).with_keys(&[key(1, NOT_KEY)]),
    session("ssubscribe", -2, PUBSUB | NO_SCRIPT, |cx, args, out| pubsub::subscribe(cx, args, out, Kind::Shard)).with_keys(&[range(1, -1, 1, NOT_KEY)]),
    session("subscribe", -2, PUBSUB | NO_SCRIPT, |cx, args, out| pubsub::subscribe(cx, args, out, Kind::Channel)),
    session("sunsubscribe", -1, PUBSUB | NO_SCRIPT, |cx, args, out| pubsub::unsubscribe(cx, args, out, Kind::Shard)).with_keys(&[range(1, -1, 1, NOT_KEY)]),
    session("unsubscribe", -1, PUBSUB | NO_SCRIPT, |cx, args, out| pubsub::unsubscribe(cx, args, out, Kind::Channel)),
];

#[rustfmt::skip]
pub const CONNECTIONS: &[Command] = &[
    session("auth", -2, FAST | CONNECTION | NO_SCRIPT | NO_AUTH | ALLOW_BUSY, connection::auth),
    container("client", &[
        session("client|caching", 3, CONNECTION | NO_SCRIPT | ALLOW_BUSY, tracking::caching),
        session("client|getname", 2, CONNECTION | NO_SCRIPT | ALLOW_BUSY, connection::getname),
        session("client|getredir", 2, CONNECTION | NO_SCRIPT | ALLOW_BUSY, tracking::getredir),
        session("client|help", 2, CONNECTION, describe::help),
        session("client|id", 2, CONNECTION | NO_SCRIPT | ALLOW_BUSY, connection::id),
        session("client|info", 2, CONNECTION | NO_SCRIPT, clients::info),
        session("client|kill", -3, ADMIN | CONNECTION | NO_SCRIPT, clients::kill),
        session("client|list", -2, ADMIN | CONNECTION | NO_SCRIPT, clients::list),
        session("client|no-evict", 3, ADMIN | CONNECTION | NO_SCRIPT | ALLOW_BUSY, connection::no_evict),
        session("client|pause", -3, ADMIN | CONNECTION | NO_SCRIPT, clients::pause),
        session("client|reply", 3, CONNECTION | NO_SCRIPT | NO_MULTI | ALLOW_BUSY, connection::reply),
        session("client|setinfo", 4, CONNECTION | NO_SCRIPT | ALLOW_BUSY, connection::setinfo),
        session("client|setname", 3, CONNECTION | NO_SCRIPT | ALLOW_BUSY, connection::setname),
        session("client|tracking", -3, CONNECTION | NO_SCRIPT, tracking::tracking),
        session("client|trackinginfo", 2, CONNECTION | NO_SCRIPT, tracking::info),
        node("client|unblock", -3, ADMIN | CONNECTION | NO_SCRIPT, clients::unblock),
        session("client|unpause", 2, ADMIN | CONNECTION | NO_SCRIPT, clients::unpause),
    ]),
    session("echo", 2, FAST | CONNECTION, connection::echo),
    node("hello", -1, FAST | CONNECTION | NO_SCRIPT | NO_AUTH | ALLOW_BUSY, connection::hello),
    session("ping", -1, FAST | CONNECTION, connection::ping),
    control("quit", -1, FAST | CONNECTION | NO_SCRIPT | NO_AUTH | ALLOW_BUSY, connection::quit),
    control("reset", 1, FAST | CONNECTION | NO_SCRIPT | NO_AUTH | ALLOW_BUSY, connection::reset),
    session("select", 2, FAST | CONNECTION | ALLOW_BUSY, connection::select),
];

#[rustfmt::skip]
pub const SERVER: &[Command] = &[
    container("acl", &[
        session("acl|cat", -2, NO_SCRIPT, acl::cat),
        session("acl|deluser", -3, ADMIN | NO_SCRIPT, acl::deluser),
        session("acl|dryrun", -4, ADMIN | NO_SCRIPT, acl::dryrun),
        session("acl|genpass", -2, NO_SCRIPT, acl::genpass),
        session("acl|getuser", 3, ADMIN | NO_SCRIPT, acl::getuser),
        session("acl|help", 2, SLOW, describe::help),
        session("acl|list", 2, ADMIN | NO_SCRIPT, acl::list),
        session("acl|load", 2, ADMIN | NO_SCRIPT, acl::load),
        session("acl|log", -2, ADMIN | NO_SCRIPT, acl::log),
        session("acl|save", 2, ADMIN | NO_SCRIPT, acl::save),
        session("acl|setuser", -3, ADMIN | NO_SCRIPT, acl::setuser),
        session("acl|users", 2, ADMIN | NO_SCRIPT, acl::users),
        session("acl|whoami", 2, NO_SCRIPT, acl::whoami),
    ]),
    node("bgrewriteaof", 1, ADMIN | NO_SCRIPT, persistence::bgrewriteaof),
    node("bgsave", -1, ADMIN | NO_SCRIPT, persistence::bgsave),
    Command { arity: -1, flags: CONNECTION, run: Run::Session(describe::all), ..container("command", &[
        session("command|count", 2, CONNECTION, describe::count),
        session("command|docs", -2, CONNECTION, describe::docs),
        session("command|getkeys", -3, CONNECTION, |cx, args, out| describe::getkeys(cx, args, out, false)),
        session("command|getkeysandflags", -3, CONNECTION, |cx, args, out| describe::getkeys(cx, args, out, true)),
        session("command|help", 2, CONNECTION, describe::help),
        session("command|info", -2, CONNECTION, describe::info),
        session("command|list", -2, CONNECTION, describe::list),
    ]) },
    container("config", &[
        node("config|get", -3, ADMIN | NO_SCRIPT, config::get),
        session("config|help", 2, SLOW, describe::help),
        session("config|resetstat", 2, ADMIN | NO_SCRIPT, config::resetstat),
        session("config|rewrite", 2, ADMIN | NO_SCRIPT, config::rewrite),
        node("config|set", -4, ADMIN | NO_SCRIPT, config::set),
    ]),
    node("info", -1, DANGEROUS, info::info),
    session("lastsave", 1, ADMIN | FAST, persistence::lastsave),
    session("monitor", 1, ADMIN | NO_SCRIPT, monitor::monitor),
    session("replconf", -1, ADMIN | NO_SCRIPT | ALLOW_BUSY, sync::replconf),
    node("role", 1, ADMIN | FAST | NO_SCRIPT, replication::role),
    node("save", 1, ADMIN | NO_SCRIPT | NO_MULTI, persistence::save),
    node("shutdown", -1, ADMIN | NO_SCRIPT | NO_MULTI | ALLOW_BUSY, replication::shutdown),
    container("slowlog", &[
        session("slowlog|get", -2, ADMIN, monitor::slowlog_get),
        session("slowlog|help", 2, SLOW, describe::help),
        session("slowlog|len", 2, ADMIN, monitor::slowlog_len),
        session("slowlog|reset", 2, ADMIN, monitor::slowlog_reset),
    ]),
    node("sync", 1, ADMIN | NO_SCRIPT | NO_MULTI, sync::sync),
    session("time", 1, FAST, connection::time),
    node("wait", 3, BLOCKING | CONNECTION, replication::wait),
    node("waitaof", 4, BLOCKING | CONNECTION, replication::waitaof),
];

#[rustfmt::skip]
pub const CLUSTER: &[Command] = &[
    session("asking", 1, FAST | CONNECTION, orders::asking),
    container("cluster", &[
        node("cluster|addslots", -3, ADMIN, orders::addslots),
        node("cluster|addslotsrange", -4, ADMIN, orders::addslots),
        node("cluster|bumpepoch", 2, ADMIN, orders::bumpepoch),
        node("cluster|countkeysinslot", 3, SLOW, keyspace::countkeysinslot),
        node("cluster|delslots", -3, ADMIN, orders::delslots),
        node("cluster|delslotsrange", -4, ADMIN, orders::delslots),
        node("cluster|failover", -2, ADMIN, orders::failover),
        node("cluster|flushslot", -3, KEYSPACE | WRITE | ADMIN, keyspace::flushslot),
        node("cluster|flushslots", 2, ADMIN, orders::flushslots),
        node("cluster|forget", 3, ADMIN, orders::forget),
        node("cluster|getkeysinslot", 4, SLOW, keyspace::getkeysinslot),
        session("cluster|help", 2, SLOW, describe::help),
        node("cluster|info", 2, SLOW, topology::info),
        session("cluster|keyslot", 3, SLOW, orders::keyslot),
        node("cluster|meet", -4, ADMIN, orders::meet),
        session("cluster|myid", 2, SLOW, topology::myid),
        session("cluster|myshardid", 2, SLOW, topology::myshardid),
        node("cluster|nodes", 2, SLOW, topology::nodes),
        node("cluster|replicas", 3, ADMIN, topology::replicas),
        node("cluster|replicate", -3, ADMIN, orders::replicate),
        node("cluster|saveconfig", 2, ADMIN, persistence::save),
        node("cluster|setslot", -4, ADMIN, orders::setslot),
        node("cluster|shards", 2, SLOW, topology::shards),
        node("cluster|slaves", 3, ADMIN, topology::replicas),
        node("cluster|slot-stats", -4, SLOW, slot_stats::slot_stats),
        node("cluster|slots", 2, SLOW, topology::slots),
    ]),
    session("readonly", 1, FAST | CONNECTION, |cx, _, out| orders::read_replicas(cx, out, true)),
    session("readwrite", 1, FAST | CONNECTION, |cx, _, out| orders::read_replicas(cx, out, false)),
];
