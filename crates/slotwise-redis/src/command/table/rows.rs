//! The rows of the table: name, arity, flags, keys, and what runs.

use super::Run::{Control, Node, Session};
use super::{
    ADMIN, ASKING, Command, FAST, Flags, Keys, NO_AUTH, NO_MULTI, READONLY, ReadFn, Run, WRITE,
    WriteFn,
};
use crate::command::expiry::Time::{Ex, ExAt, Px, PxAt};
use crate::command::set::Operation::{Difference, Intersection, Union};
use crate::command::sorted_set::End::{Max, Min};
use crate::command::sorted_set::range::{self, By};
use crate::command::sorted_set::{self as zset, add::zadd, combine};
use crate::command::{
    cluster, connection, describe, expiry, hash, info, keys, keyspace, lcs, list, migrate,
    persistence, replication, set, string, topology, transaction,
};
use crate::value::End::{Left, Right};

const SLOW: Flags = 0;

const ONE: Keys = Keys::Range { first: 1, last: 1, step: 1 };
const TWO: Keys = Keys::Range { first: 1, last: 2, step: 1 };
const ALL: Keys = Keys::Range { first: 1, last: -1, step: 1 };
const PAIRS: Keys = Keys::Range { first: 1, last: -1, step: 2 };
const SECOND: Keys = Keys::Range { first: 2, last: 2, step: 1 };
const COUNTED: Keys = Keys::Counted(1);
const INTO_COUNTED: Keys = Keys::Counted(2);

const fn read(name: &'static str, arity: i8, flags: Flags, keys: Keys, run: ReadFn) -> Command {
    Command { keys, ..plain(name, arity, flags | READONLY, Run::Read(run)) }
}

const fn write(name: &'static str, arity: i8, flags: Flags, keys: Keys, run: WriteFn) -> Command {
    Command { keys, ..plain(name, arity, flags | WRITE, Run::Write(run)) }
}

const fn plain(name: &'static str, arity: i8, flags: Flags, run: Run) -> Command {
    Command { name, arity, flags, keys: Keys::None, run, subcommands: &[] }
}

const fn container(name: &'static str, subcommands: &'static [Command]) -> Command {
    Command { subcommands, ..plain(name, -2, SLOW, Session(describe::help)) }
}

const fn help(name: &'static str) -> Command {
    plain(name, 2, SLOW, Session(describe::help))
}

/// The commands under their headings.
pub static GROUPS: [(&str, &[Command]); 10] = [
    ("Strings", STRINGS),
    ("Hashes", HASHES),
    ("Lists", LISTS),
    ("Sets", SETS),
    ("Sorted sets", SORTED_SETS),
    ("Keys", KEYS),
    ("Transactions", TRANSACTIONS),
    ("Connection", CONNECTION),
    ("Server", SERVER),
    ("Cluster", CLUSTER),
];

#[rustfmt::skip]
const STRINGS: &[Command] = &[
    write("append",      3, FAST, ONE, string::append),
    write("decr",        2, FAST, ONE, |db, args, out| string::add(db, args[1], out, -1)),
    write("decrby",      3, FAST, ONE, string::decrby),
    read("get",          2, FAST, ONE, string::get),
    write("getdel",      2, FAST, ONE, string::getdel),
    write("getex",      -2, FAST, ONE, string::getex),
    read("getrange",     4, SLOW, ONE, string::getrange),
    write("getset",      3, FAST, ONE, string::getset),
    write("incr",        2, FAST, ONE, |db, args, out| string::add(db, args[1], out, 1)),
    write("incrby",      3, FAST, ONE, string::incrby),
    write("incrbyfloat", 3, FAST, ONE, string::incrbyfloat),
    read("lcs",         -3, SLOW, TWO, lcs::lcs),
    read("mget",        -2, FAST, ALL, string::mget),
    write("mset",       -3, SLOW, PAIRS, string::mset),
    write("msetnx",     -3, SLOW, PAIRS, string::msetnx),
    write("psetex",      4, SLOW, ONE, |db, args, out| string::setex(db, args, out, Px)),
    write("set",        -3, SLOW, ONE, string::set),
    write("setex",       4, SLOW, ONE, |db, args, out| string::setex(db, args, out, Ex)),
    write("setnx",       3, FAST, ONE, string::setnx),
    write("setrange",    4, SLOW, ONE, string::setrange),
    read("strlen",       2, FAST, ONE, string::strlen),
    read("substr",       4, SLOW, ONE, string::getrange),
];

#[rustfmt::skip]
const HASHES: &[Command] = &[
    write("hdel",        -3, FAST, ONE, hash::hdel),
    read("hexists",       3, FAST, ONE, hash::hexists),
    read("hget",          3, FAST, ONE, hash::hget),
    read("hgetall",       2, SLOW, ONE, hash::hgetall),
    write("hincrby",      4, FAST, ONE, hash::hincrby),
    write("hincrbyfloat", 4, FAST, ONE, hash::hincrbyfloat),
    read("hkeys",         2, SLOW, ONE, hash::hkeys),
    read("hlen",          2, FAST, ONE, hash::hlen),
    read("hmget",        -3, FAST, ONE, hash::hmget),
    write("hmset",       -4, FAST, ONE, hash::hmset),
    read("hrandfield",   -2, SLOW, ONE, hash::hrandfield),
    read("hscan",        -3, SLOW, ONE, hash::hscan),
    write("hset",        -4, FAST, ONE, hash::hset),
    write("hsetnx",       4, FAST, ONE, hash::hsetnx),
    read("hstrlen",       3, FAST, ONE, hash::hstrlen),
    read("hvals",         2, SLOW, ONE, hash::hvals),
];

#[rustfmt::skip]
const LISTS: &[Command] = &[
    read("lindex",     3, SLOW, ONE, list::lindex),
    write("linsert",   5, SLOW, ONE, list::linsert),
    read("llen",       2, FAST, ONE, list::llen),
    write("lmove",     5, SLOW, TWO, list::lmove),
    write("lmpop",    -4, SLOW, COUNTED, list::lmpop),
    write("lpop",     -2, FAST, ONE, |db, args, out| list::pop(db, args, out, Left)),
    read("lpos",      -3, SLOW, ONE, list::lpos),
    write("lpush",    -3, FAST, ONE, |db, args, out| list::push(db, args, out, Left)),
    write("lpushx",   -3, FAST, ONE, |db, args, out| list::pushx(db, args, out, Left)),
    read("lrange",     4, SLOW, ONE, list::lrange),
    write("lrem",      4, SLOW, ONE, list::lrem),
    write("lset",      4, SLOW, ONE, list::lset),
    write("ltrim",     4, SLOW, ONE, list::ltrim),
    write("rpop",     -2, FAST, ONE, |db, args, out| list::pop(db, args, out, Right)),
    write("rpoplpush", 3, SLOW, TWO, |db, args, out| list::transfer(db, args, out, Right, Left)),
    write("rpush",    -3, FAST, ONE, |db, args, out| list::push(db, args, out, Right)),
    write("rpushx",   -3, FAST, ONE, |db, args, out| list::pushx(db, args, out, Right)),
];

#[rustfmt::skip]
const SETS: &[Command] = &[
    write("sadd",        -3, FAST, ONE, set::sadd),
    read("scard",         2, FAST, ONE, set::scard),
    read("sdiff",        -2, SLOW, ALL, |db, args, out| set::combine(db, args, out, Difference)),
    write("sdiffstore",  -3, SLOW, ALL, |db, args, out| set::store(db, args, out, Difference)),
    read("sinter",       -2, SLOW, ALL, |db, args, out| set::combine(db, args, out, Intersection)),
    read("sintercard",   -3, SLOW, COUNTED, set::sintercard),
    write("sinterstore", -3, SLOW, ALL, |db, args, out| set::store(db, args, out, Intersection)),
    read("sismember",     3, FAST, ONE, set::sismember),
    read("smembers",      2, SLOW, ONE, set::smembers),
    read("smismember",   -3, FAST, ONE, set::smismember),
    write("smove",        4, FAST, TWO, set::smove),
    write("spop",        -2, FAST, ONE, set::spop),
    read("srandmember",  -2, SLOW, ONE, set::srandmember),
    write("srem",        -3, FAST, ONE, set::srem),
    read("sscan",        -3, SLOW, ONE, set::sscan),
    read("sunion",       -2, SLOW, ALL, |db, args, out| set::combine(db, args, out, Union)),
    write("sunionstore", -3, SLOW, ALL, |db, args, out| set::store(db, args, out, Union)),
];

#[rustfmt::skip]
const SORTED_SETS: &[Command] = &[
    write("zadd",            -4, FAST, ONE, |db, args, out| zadd(db, args, out, false)),
    read("zcard",             2, FAST, ONE, zset::zcard),
    read("zcount",            4, FAST, ONE, |db, args, out| range::count(db, args, out, By::Score)),
    read("zdiff",            -3, SLOW, COUNTED, |db, args, out| combine::list(db, args, out, Difference)),
    write("zdiffstore",      -4, SLOW, INTO_COUNTED, |db, args, out| combine::store(db, args, out, Difference)),
    write("zincrby",          4, FAST, ONE, |db, args, out| zadd(db, args, out, true)),
    read("zinter",           -3, SLOW, COUNTED, |db, args, out| combine::list(db, args, out, Intersection)),
    read("zintercard",       -3, SLOW, COUNTED, combine::zintercard),
    write("zinterstore",     -4, SLOW, INTO_COUNTED, |db, args, out| combine::store(db, args, out, Intersection)),
    read("zlexcount",         4, FAST, ONE, |db, args, out| range::count(db, args, out, By::Lex)),
    write("zmpop",           -4, SLOW, COUNTED, zset::zmpop),
    read("zmscore",          -3, FAST, ONE, zset::zmscore),
    write("zpopmax",         -2, FAST, ONE, |db, args, out| zset::pop(db, args, out, Max)),
    write("zpopmin",         -2, FAST, ONE, |db, args, out| zset::pop(db, args, out, Min)),
    read("zrandmember",      -2, SLOW, ONE, zset::zrandmember),
    read("zrange",           -4, SLOW, ONE, |db, args, out| range::list(db, args, out, None)),
    read("zrangebylex",      -4, SLOW, ONE, |db, args, out| range::list(db, args, out, Some((By::Lex, Min)))),
    read("zrangebyscore",    -4, SLOW, ONE, |db, args, out| range::list(db, args, out, Some((By::Score, Min)))),
    write("zrangestore",     -5, SLOW, TWO, range::store),
    read("zrank",             3, FAST, ONE, |db, args, out| zset::rank(db, args, out, Min)),
    write("zrem",            -3, FAST, ONE, zset::zrem),
    write("zremrangebylex",   4, SLOW, ONE, |db, args, out| range::remove(db, args, out, By::Lex)),
    write("zremrangebyrank",  4, SLOW, ONE, |db, args, out| range::remove(db, args, out, By::Rank)),
    write("zremrangebyscore", 4, SLOW, ONE, |db, args, out| range::remove(db, args, out, By::Score)),
    read("zrevrange",        -4, SLOW, ONE, |db, args, out| range::list(db, args, out, Some((By::Rank, Max)))),
    read("zrevrangebylex",   -4, SLOW, ONE, |db, args, out| range::list(db, args, out, Some((By::Lex, Max)))),
    read("zrevrangebyscore", -4, SLOW, ONE, |db, args, out| range::list(db, args, out, Some((By::Score, Max)))),
    read("zrevrank",          3, FAST, ONE, |db, args, out| zset::rank(db, args, out, Max)),
    read("zscan",            -3, SLOW, ONE, zset::zscan),
    read("zscore",            3, FAST, ONE, zset::zscore),
    read("zunion",           -3, SLOW, COUNTED, |db, args, out| combine::list(db, args, out, Union)),
    write("zunionstore",     -4, SLOW, INTO_COUNTED, |db, args, out| combine::store(db, args, out, Union)),
];

#[rustfmt::skip]
const KEYS: &[Command] = &[
    write("copy",           -3, SLOW, TWO, keys::copy),
    plain("dbsize",          1, READONLY | FAST, Node(keyspace::dbsize)),
    write("del",            -2, SLOW, ALL, keys::del),
    read("dump",             2, SLOW, ONE, keys::dump),
    read("exists",          -2, FAST, ALL, keys::exists),
    write("expire",         -3, FAST, ONE, |db, args, out| expiry::expire(db, args, out, Ex)),
    write("expireat",       -3, FAST, ONE, |db, args, out| expiry::expire(db, args, out, ExAt)),
    read("expiretime",       2, FAST, ONE, |db, args, out| expiry::ttl(db, args, out, ExAt)),
    plain("flushall",       -1, WRITE, Node(keyspace::flushall)),
    plain("flushdb",        -1, WRITE, Node(keyspace::flushall)),
    plain("keys",            2, READONLY, Node(keyspace::keys)),
    container("memory", &[
        help("memory|help"),
        read("memory|usage", -3, SLOW, SECOND, keys::memory_usage),
    ]),
    Command { keys: Keys::Migrate, ..plain("migrate", -6, WRITE, Node(migrate::migrate)) },
    write("persist",         2, FAST, ONE, expiry::persist),
    write("pexpire",        -3, FAST, ONE, |db, args, out| expiry::expire(db, args, out, Px)),
    write("pexpireat",      -3, FAST, ONE, |db, args, out| expiry::expire(db, args, out, PxAt)),
    read("pexpiretime",      2, FAST, ONE, |db, args, out| expiry::ttl(db, args, out, PxAt)),
    read("pttl",             2, FAST, ONE, |db, args, out| expiry::ttl(db, args, out, Px)),
    plain("randomkey",       1, READONLY, Node(keyspace::randomkey)),
    write("rename",          3, SLOW, TWO, keys::rename),
    write("renamenx",        3, FAST, TWO, keys::renamenx),
    write("restore",        -4, SLOW, ONE, keys::restore),
    write("restore-asking", -4, ASKING, ONE, keys::restore),
    plain("scan",           -2, READONLY, Node(keyspace::scan)),
    read("touch",           -2, FAST, ALL, keys::touch),
    read("ttl",              2, FAST, ONE, |db, args, out| expiry::ttl(db, args, out, Ex)),
    read("type",             2, FAST, ONE, keys::type_of),
    write("unlink",         -2, FAST, ALL, keys::del),
];

#[rustfmt::skip]
const TRANSACTIONS: &[Command] = &[
    plain("discard", 1, FAST, Control(transaction::discard)),
    plain("exec",    1, SLOW, Control(transaction::exec)),
    plain("multi",   1, FAST, Control(transaction::multi)),
    plain("unwatch", 1, FAST, Session(transaction::unwatch)),
    Command { keys: ALL, ..plain("watch", -2, FAST, Control(transaction::watch)) },
];

#[rustfmt::skip]
const CONNECTION: &[Command] = &[
    plain("auth",  -2, FAST | NO_AUTH, Session(connection::auth)),
    container("client", &[
        plain("client|getname", 2, SLOW, Session(connection::getname)),
        help("client|help"),
        plain("client|id",      2, SLOW, Session(connection::id)),
        plain("client|info",    2, SLOW, Session(connection::info)),
        plain("client|list",   -2, ADMIN, Session(connection::list)),
        plain("client|setinfo", 4, SLOW, Session(connection::setinfo)),
        plain("client|setname", 3, SLOW, Session(connection::setname)),
    ]),
    plain("echo",   2, FAST, Session(connection::echo)),
    plain("hello", -1, FAST | NO_AUTH, Node(connection::hello)),
    plain("ping",  -1, FAST, Session(connection::ping)),
    plain("quit",  -1, FAST | NO_AUTH, Control(connection::quit)),
    plain("select", 2, FAST, Session(connection::select)),
];

#[rustfmt::skip]
const SERVER: &[Command] = &[
    Command { arity: -1, run: Session(describe::all), ..container("command", &[
        plain("command|count",    2, SLOW, Session(describe::count)),
        plain("command|getkeys", -4, SLOW, Session(describe::getkeys)),
        help("command|help"),
        plain("command|info",    -2, SLOW, Session(describe::info)),
        plain("command|list",    -2, SLOW, Session(describe::list)),
    ]) },
    container("config", &[
        plain("config|get", -3, ADMIN, Node(info::config_get)),
        help("config|help"),
        plain("config|set", -4, ADMIN, Node(info::config_set)),
    ]),
    plain("info",     -1, SLOW, Node(info::info)),
    plain("role",      1, FAST, Node(replication::role)),
    plain("bgrewriteaof", 1, ADMIN, Node(persistence::bgrewriteaof)),
    plain("bgsave",  -1, ADMIN, Node(persistence::bgsave)),
    plain("lastsave", 1, FAST, Node(persistence::lastsave)),
    plain("save",     1, ADMIN | NO_MULTI, Node(persistence::save)),
    plain("shutdown", -1, ADMIN | NO_MULTI, Node(replication::shutdown)),
    plain("wait",      3, SLOW, Node(replication::wait)),
];

#[rustfmt::skip]
const CLUSTER: &[Command] = &[
    plain("asking",    1, FAST, Session(cluster::asking)),
    container("cluster", &[
        plain("cluster|addslots",       -3, ADMIN, Node(cluster::addslots)),
        plain("cluster|bumpepoch",       2, ADMIN, Node(cluster::bumpepoch)),
        plain("cluster|countkeysinslot", 3, SLOW, Node(keyspace::countkeysinslot)),
        plain("cluster|delslots",       -3, ADMIN, Node(cluster::delslots)),
        plain("cluster|failover",       -2, ADMIN, Node(cluster::failover)),
        plain("cluster|forget",          3, ADMIN, Node(cluster::forget)),
        plain("cluster|getkeysinslot",   4, SLOW, Node(keyspace::getkeysinslot)),
        help("cluster|help"),
        plain("cluster|info",            2, SLOW, Node(topology::info)),
        plain("cluster|keyslot",         3, SLOW, Session(cluster::keyslot)),
        plain("cluster|meet",           -4, ADMIN, Node(cluster::meet)),
        plain("cluster|myid",            2, SLOW, Session(topology::myid)),
        plain("cluster|nodes",           2, SLOW, Node(topology::nodes)),
        plain("cluster|replicas",        3, ADMIN, Node(topology::replicas)),
        plain("cluster|replicate",       3, ADMIN, Node(cluster::replicate)),
        plain("cluster|saveconfig",      2, ADMIN, Node(persistence::save)),
        plain("cluster|setslot",        -4, ADMIN, Node(cluster::setslot)),
        plain("cluster|shards",          2, SLOW, Node(topology::shards)),
        plain("cluster|slots",           2, SLOW, Node(topology::slots)),
    ]),
    plain("readonly",  1, FAST, Session(|cx, _, out| cluster::read_replicas(cx, out, true))),
    plain("readwrite", 1, FAST, Session(|cx, _, out| cluster::read_replicas(cx, out, false))),
];
