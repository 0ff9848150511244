//! The commands on keys.

use super::{container, node, read, session, slot, write};
use crate::command::cluster::migrate;
use crate::command::data::expiry::Time::{Ex, ExAt, Px, PxAt};
use crate::command::data::set::Operation::{Difference, Intersection, Union};
use crate::command::data::sorted_set::End::{Max, Min};
use crate::command::data::sorted_set::range::{self, By};
use crate::command::data::sorted_set::{self as zset, add::zadd, combine};
use crate::command::data::{
    bitfield, bitmap, expiry, geo, hash, hash_expiry, hyperloglog, keys, keyspace, lcs, list,
    object, set, sort, stream, string,
};
use crate::command::server::describe;
use crate::command::table::keys::{STREAMS, counted, key, parsed, range};
use crate::command::table::{Command, flags::*, usage::*};
use crate::value::End::{Left, Right};

#[rustfmt::skip]
pub const STRINGS: &[Command] = &[
    write("append", 3, STRING | FAST | DENY_OOM, &[key(1, RW | INSERT)], string::append).announcing("append"),
    write("decr", 2, STRING | FAST | DENY_OOM, &[key(1, RW | ACCESS | UPDATE)], |db, args, out| string::add(db, args[1], out, -1)).announcing("incrby"),
    write("decrby", 3, STRING | FAST | DENY_OOM, &[key(1, RW | ACCESS | UPDATE)], string::decrby).announcing("incrby"),
    write("delifeq", 3, STRING | FAST, &[key(1, RM | DELETE)], string::delifeq),
    read("get", 2, STRING | FAST, &[key(1, RO | ACCESS)], string::get),
    write("getdel", 2, STRING | FAST, &[key(1, RW | ACCESS | DELETE)], string::getdel),
    write("getex", -2, STRING | FAST, &[key(1, RW | ACCESS | UPDATE)], string::getex),
    read("getrange", 4, STRING, &[key(1, RO | ACCESS)], string::getrange),
    write("getset", 3, STRING | FAST | DENY_OOM, &[key(1, RW | ACCESS | UPDATE)], string::getset),
    write("incr", 2, STRING | FAST | DENY_OOM, &[key(1, RW | ACCESS | UPDATE)], |db, args, out| string::add(db, args[1], out, 1)).announcing("incrby"),
    write("incrby", 3, STRING | FAST | DENY_OOM, &[key(1, RW | ACCESS | UPDATE)], string::incrby).announcing("incrby"),
    write("incrbyfloat", 3, STRING | FAST | DENY_OOM, &[key(1, RW | ACCESS | UPDATE)], string::incrbyfloat).announcing("incrbyfloat"),
    read("lcs", -3, STRING, &[range(1, 2, 1, RO | ACCESS)], lcs::lcs),
    read("mget", -2, STRING | FAST, &[range(1, -1, 1, RO | ACCESS)], string::mget),
    write("mset", -3, STRING | DENY_OOM, &[range(1, -1, 2, OW | UPDATE)], string::mset),
    write("msetex", -4, STRING | DENY_OOM, &[counted(1, 2, OW | UPDATE)], string::msetex),
    write("msetnx", -3, STRING | DENY_OOM, &[range(1, -1, 2, OW | INSERT)], string::msetnx),
    write("psetex", 4, STRING | DENY_OOM, &[key(1, OW | UPDATE)], |db, args, out| string::setex(db, args, out, Px)),
    write("set", -3, STRING | DENY_OOM, &[key(1, RW | ACCESS | UPDATE | VARIABLE)], string::set),
    write("setex", 4, STRING | DENY_OOM, &[key(1, OW | UPDATE)], |db, args, out| string::setex(db, args, out, Ex)),
    write("setnx", 3, STRING | FAST | DENY_OOM, &[key(1, OW | INSERT)], string::setnx),
    write("setrange", 4, STRING | DENY_OOM, &[key(1, RW | UPDATE)], string::setrange).announcing("setrange"),
    read("strlen", 2, STRING | FAST, &[key(1, RO)], string::strlen),
    read("substr", 4, STRING, &[key(1, RO | ACCESS)], string::getrange),
];

#[rustfmt::skip]
pub const BITMAPS: &[Command] = &[
    read("bitcount", -2, BITMAP, &[key(1, RO | ACCESS)], bitmap::bitcount),
    write("bitfield", -2, BITMAP | DENY_OOM, &[key(1, RW | ACCESS | UPDATE | VARIABLE)], bitfield::bitfield).announcing("setbit"),
    read("bitfield_ro", -2, BITMAP | FAST, &[key(1, RO | ACCESS)], bitfield::bitfield_ro),
    write("bitop", -4, BITMAP | DENY_OOM, &[key(2, OW | UPDATE), range(3, -1, 1, RO | ACCESS)], bitmap::bitop).announcing("set"),
    read("bitpos", -3, BITMAP, &[key(1, RO | ACCESS)], bitmap::bitpos),
    read("getbit", 3, BITMAP | FAST, &[key(1, RO | ACCESS)], bitmap::getbit),
    write("setbit", 4, BITMAP | DENY_OOM, &[key(1, RW | ACCESS | UPDATE)], bitmap::setbit).announcing("setbit"),
];

#[rustfmt::skip]
pub const HYPERLOGLOGS: &[Command] = &[
    write("pfadd", -2, HYPERLOGLOG | FAST | DENY_OOM, &[key(1, RW | INSERT)], hyperloglog::pfadd).announcing("pfadd"),
    slot("pfcount", -2, READ | HYPERLOGLOG | MAY_WRITE, &[range(1, -1, 1, RW | ACCESS)], hyperloglog::pfcount),
    write("pfdebug", 3, HYPERLOGLOG | ADMIN | DENY_OOM, &[key(2, RW | ACCESS)], hyperloglog::pfdebug),
    write("pfmerge", -2, HYPERLOGLOG | DENY_OOM, &[key(1, RW | ACCESS | INSERT), range(2, -1, 1, RO | ACCESS)], hyperloglog::pfmerge).announcing("pfadd"),
];

#[rustfmt::skip]
pub const HASHES: &[Command] = &[
    write("hdel", -3, HASH | FAST, &[key(1, RW | DELETE)], hash::hdel),
    read("hexists", 3, HASH | FAST, &[key(1, RO)], hash::hexists),
    write("hexpire", -6, HASH | FAST, &[key(1, RW | UPDATE)], |db, args, out| hash_expiry::expire(db, args, out, Ex)),
    write("hexpireat", -6, HASH | FAST, &[key(1, RW | UPDATE)], |db, args, out| hash_expiry::expire(db, args, out, ExAt)),
    read("hexpiretime", -5, HASH | FAST, &[key(1, RO | ACCESS)], |db, args, out| hash_expiry::ttl(db, args, out, ExAt)),
    read("hget", 3, HASH | FAST, &[key(1, RO | ACCESS)], hash::hget),
    read("hgetall", 2, HASH, &[key(1, RO | ACCESS)], hash::hgetall),
    write("hgetdel", -5, HASH | FAST, &[key(1, RW | ACCESS | DELETE)], hash_expiry::hgetdel),
    write("hgetex", -5, HASH | FAST, &[key(1, RW | ACCESS)], hash_expiry::hgetex),
    write("hincrby", 4, HASH | FAST | DENY_OOM, &[key(1, RW | ACCESS | UPDATE)], hash::hincrby).announcing("hincrby"),
    write("hincrbyfloat", 4, HASH | FAST | DENY_OOM, &[key(1, RW | ACCESS | UPDATE)], hash::hincrbyfloat).announcing("hincrbyfloat"),
    read("hkeys", 2, HASH, &[key(1, RO | ACCESS)], hash::hkeys),
    read("hlen", 2, HASH | FAST, &[key(1, RO)], hash::hlen),
    read("hmget", -3, HASH | FAST, &[key(1, RO | ACCESS)], hash::hmget),
    write("hmset", -4, HASH | FAST | DENY_OOM, &[key(1, RW | UPDATE)], hash::hmset),
    write("hpersist", -5, HASH | FAST, &[key(1, RW | UPDATE)], hash_expiry::hpersist),
    write("hpexpire", -6, HASH | FAST, &[key(1, RW | UPDATE)], |db, args, out| hash_expiry::expire(db, args, out, Px)),
    write("hpexpireat", -6, HASH | FAST, &[key(1, RW | UPDATE)], |db, args, out| hash_expiry::expire(db, args, out, PxAt)),
    read("hpexpiretime", -5, HASH | FAST, &[key(1, RO | ACCESS)], |db, args, out| hash_expiry::ttl(db, args, out, PxAt)),
    read("hpttl", -5, HASH | FAST, &[key(1, RO | ACCESS)], |db, args, out| hash_expiry::ttl(db, args, out, Px)),
    read("hrandfield", -2, HASH, &[key(1, RO | ACCESS)], hash::hrandfield),
    read("hscan", -3, HASH, &[key(1, RO | ACCESS)], hash::hscan),
    write("hset", -4, HASH | FAST | DENY_OOM, &[key(1, RW | UPDATE)], hash::hset),
    write("hsetex", -6, HASH | FAST | DENY_OOM, &[key(1, RW | INSERT)], hash_expiry::hsetex),
    write("hsetnx", 4, HASH | FAST | DENY_OOM, &[key(1, RW | INSERT)], hash::hsetnx),
    read("hstrlen", 3, HASH | FAST, &[key(1, RO)], hash::hstrlen),
    read("httl", -5, HASH | FAST, &[key(1, RO | ACCESS)], |db, args, out| hash_expiry::ttl(db, args, out, Ex)),
    read("hvals", 2, HASH, &[key(1, RO | ACCESS)], hash::hvals),
];

#[rustfmt::skip]
pub const LISTS: &[Command] = &[
    slot("blmove", 6, WRITE | LIST | BLOCKING | DENY_OOM, &[key(1, RW | ACCESS | DELETE), key(2, RW | INSERT)], list::blmove),
    slot("blmpop", -5, WRITE | LIST | BLOCKING, &[counted(2, 1, RW | ACCESS | DELETE)], list::blmpop),
    slot("blpop", -3, WRITE | LIST | BLOCKING, &[range(1, -2, 1, RW | ACCESS | DELETE)], |cx, locked, args, out| list::blocking_pop(cx, locked, args, out, Left)),
    slot("brpop", -3, WRITE | LIST | BLOCKING, &[range(1, -2, 1, RW | ACCESS | DELETE)], |cx, locked, args, out| list::blocking_pop(cx, locked, args, out, Right)),
    slot("brpoplpush", 4, WRITE | LIST | BLOCKING | DENY_OOM, &[key(1, RW | ACCESS | DELETE), key(2, RW | INSERT)], list::blmove),
    read("lindex", 3, LIST, &[key(1, RO | ACCESS)], list::lindex),
    write("linsert", 5, LIST | DENY_OOM, &[key(1, RW | INSERT)], list::linsert),
    read("llen", 2, LIST | FAST, &[key(1, RO)], list::llen),
    write("lmove", 5, LIST | DENY_OOM, &[key(1, RW | ACCESS | DELETE), key(2, RW | INSERT)], list::lmove),
    write("lmpop", -4, LIST, &[counted(1, 1, RW | ACCESS | DELETE)], list::lmpop),
    write("lpop", -2, LIST | FAST, &[key(1, RW | ACCESS | DELETE)], |db, args, out| list::pop(db, args, out, Left)),
    read("lpos", -3, LIST, &[key(1, RO | ACCESS)], list::lpos),
    write("lpush", -3, LIST | FAST | DENY_OOM, &[key(1, RW | INSERT)], |db, args, out| list::push(db, args, out, Left)),
    write("lpushx", -3, LIST | FAST | DENY_OOM, &[key(1, RW | INSERT)], |db, args, out| list::pushx(db, args, out, Left)),
    read("lrange", 4, LIST, &[key(1, RO | ACCESS)], list::lrange),
    write("lrem", 4, LIST, &[key(1, RW | DELETE)], list::lrem),
    write("lset", 4, LIST | DENY_OOM, &[key(1, RW | UPDATE)], list::lset),
    write("ltrim", 4, LIST, &[key(1, RW | DELETE)], list::ltrim),
    write("rpop", -2, LIST | FAST, &[key(1, RW | ACCESS | DELETE)], |db, args, out| list::pop(db, args, out, Right)),
    write("rpoplpush", 3, LIST | DENY_OOM, &[key(1, RW | ACCESS | DELETE), key(2, RW | INSERT)], |db, args, out| list::transfer(db, args, out, Right, Left)),
    write("rpush", -3, LIST | FAST | DENY_OOM, &[key(1, RW | INSERT)], |db, args, out| list::push(db, args, out, Right)),
    write("rpushx", -3, LIST | FAST | DENY_OOM, &[key(1, RW | INSERT)], |db, args, out| list::pushx(db, args, out, Right)),
];

#[rustfmt::skip]
pub const SETS: &[Command] = &[
    write("sadd", -3, SET | FAST | DENY_OOM, &[key(1, RW | INSERT)], set::sadd),
    read("scard", 2, SET | FAST, &[key(1, RO)], set::scard),
    read("sdiff", -2, SET, &[range(1, -1, 1, RO | ACCESS)], |db, args, out| set::combine(db, args, out, Difference)),
    write("sdiffstore", -3, SET | DENY_OOM, &[key(1, OW | UPDATE), range(2, -1, 1, RO | ACCESS)], |db, args, out| set::store(db, args, out, Difference)).announcing("sdiffstore"),
    read("sinter", -2, SET, &[range(1, -1, 1, RO | ACCESS)], |db, args, out| set::combine(db, args, out, Intersection)),
    read("sintercard", -3, SET, &[counted(1, 1, RO | ACCESS)], set::sintercard),
    write("sinterstore", -3, SET | DENY_OOM, &[key(1, OW | UPDATE), range(2, -1, 1, RO | ACCESS)], |db, args, out| set::store(db, args, out, Intersection)).announcing("sinterstore"),
    read("sismember", 3, SET | FAST, &[key(1, RO)], set::sismember),
    read("smembers", 2, SET, &[key(1, RO | ACCESS)], set::smembers),
    read("smismember", -3, SET | FAST, &[key(1, RO | ACCESS)], set::smismember),
    write("smove", 4, SET | FAST, &[key(1, RW | ACCESS | DELETE), key(2, RW | INSERT)], set::smove),
    write("spop", -2, SET | FAST, &[key(1, RW | ACCESS | DELETE)], set::spop).announcing("spop"),
    read("srandmember", -2, SET, &[key(1, RO | ACCESS)], set::srandmember),
    write("srem", -3, SET | FAST, &[key(1, RW | DELETE)], set::srem),
    read("sscan", -3, SET, &[key(1, RO | ACCESS)], set::sscan),
    read("sunion", -2, SET, &[range(1, -1, 1, RO | ACCESS)], |db, args, out| set::combine(db, args, out, Union)),
    write("sunionstore", -3, SET | DENY_OOM, &[key(1, OW | UPDATE), range(2, -1, 1, RO | ACCESS)], |db, args, out| set::store(db, args, out, Union)).announcing("sunionstore"),
];

#[rustfmt::skip]
pub const SORTED_SETS: &[Command] = &[
    slot("bzmpop", -5, WRITE | SORTED_SET | BLOCKING, &[counted(2, 1, RW | ACCESS | DELETE)], zset::bzmpop),
    slot("bzpopmax", -3, WRITE | SORTED_SET | FAST | BLOCKING, &[range(1, -2, 1, RW | ACCESS | DELETE)], |cx, locked, args, out| zset::blocking_pop(cx, locked, args, out, Max)),
    slot("bzpopmin", -3, WRITE | SORTED_SET | FAST | BLOCKING, &[range(1, -2, 1, RW | ACCESS | DELETE)], |cx, locked, args, out| zset::blocking_pop(cx, locked, args, out, Min)),
    write("zadd", -4, SORTED_SET | FAST | DENY_OOM, &[key(1, RW | UPDATE)], |db, args, out| zadd(db, args, out, false)),
    read("zcard", 2, SORTED_SET | FAST, &[key(1, RO)], zset::zcard),
    read("zcount", 4, SORTED_SET | FAST, &[key(1, RO | ACCESS)], |db, args, out| range::count(db, args, out, By::Score)),
    read("zdiff", -3, SORTED_SET, &[counted(1, 1, RO | ACCESS)], |db, args, out| combine::list(db, args, out, Difference)),
    write("zdiffstore", -4, SORTED_SET | DENY_OOM, &[key(1, OW | UPDATE), counted(2, 1, RO | ACCESS)], |db, args, out| combine::store(db, args, out, Difference)).announcing("zdiffstore"),
    write("zincrby", 4, SORTED_SET | FAST | DENY_OOM, &[key(1, RW | ACCESS | UPDATE)], |db, args, out| zadd(db, args, out, true)),
    read("zinter", -3, SORTED_SET, &[counted(1, 1, RO | ACCESS)], |db, args, out| combine::list(db, args, out, Intersection)),
    read("zintercard", -3, SORTED_SET, &[counted(1, 1, RO | ACCESS)], combine::zintercard),
    write("zinterstore", -4, SORTED_SET | DENY_OOM, &[key(1, OW | UPDATE), counted(2, 1, RO | ACCESS)], |db, args, out| combine::store(db, args, out, Intersection)).announcing("zinterstore"),
    read("zlexcount", 4, SORTED_SET | FAST, &[key(1, RO | ACCESS)], |db, args, out| range::count(db, args, out, By::Lex)),
    write("zmpop", -4, SORTED_SET, &[counted(1, 1, RW | ACCESS | DELETE)], zset::zmpop),
    read("zmscore", -3, SORTED_SET | FAST, &[key(1, RO | ACCESS)], zset::zmscore),
    write("zpopmax", -2, SORTED_SET | FAST, &[key(1, RW | ACCESS | DELETE)], |db, args, out| zset::pop(db, args, out, Max)),
    write("zpopmin", -2, SORTED_SET | FAST, &[key(1, RW | ACCESS | DELETE)], |db, args, out| zset::pop(db, args, out, Min)),
    read("zrandmember", -2, SORTED_SET, &[key(1, RO | ACCESS)], zset::zrandmember),
    read("zrange", -4, SORTED_SET, &[key(1, RO | ACCESS)], |db, args, out| range::list(db, args, out, None)),
    read("zrangebylex", -4, SORTED_SET, &[key(1, RO | ACCESS)], |db, args, out| range::list(db, args, out, Some((By::Lex, Min)))),
    read("zrangebyscore", -4, SORTED_SET, &[key(1, RO | ACCESS)], |db, args, out| range::list(db, args, out, Some((By::Score, Min)))),
    write("zrangestore", -5, SORTED_SET | DENY_OOM, &[key(1, OW | UPDATE), key(2, RO | ACCESS)], range::store).announcing("zrangestore"),
    read("zrank", -3, SORTED_SET | FAST, &[key(1, RO | ACCESS)], |db, args, out| zset::rank(db, args, out, Min)),
    write("zrem", -3, SORTED_SET | FAST, &[key(1, RW | DELETE)], zset::zrem),
    write("zremrangebylex", 4, SORTED_SET, &[key(1, RW | DELETE)], |db, args, out| range::remove(db, args, out, By::Lex)).announcing("zremrangebylex"),
    write("zremrangebyrank", 4, SORTED_SET, &[key(1, RW | DELETE)], |db, args, out| range::remove(db, args, out, By::Rank)).announcing("zremrangebyrank"),
    write("zremrangebyscore", 4, SORTED_SET, &[key(1, RW | DELETE)], |db, args, out| range::remove(db, args, out, By::Score)).announcing("zremrangebyscore"),
    read("zrevrange", -4, SORTED_SET, &[key(1, RO | ACCESS)], |db, args, out| range::list(db, args, out, Some((By::Rank, Max)))),
    read("zrevrangebylex", -4, SORTED_SET, &[key(1, RO | ACCESS)], |db, args, out| range::list(db, args, out, Some((By::Lex, Max)))),
    read("zrevrangebyscore", -4, SORTED_SET, &[key(1, RO | ACCESS)], |db, args, out| range::list(db, args, out, Some((By::Score, Max)))),
    read("zrevrank", -3, SORTED_SET | FAST, &[key(1, RO | ACCESS)], |db, args, out| zset::rank(db, args, out, Max)),
    read("zscan", -3, SORTED_SET, &[key(1, RO | ACCESS)], zset::zscan),
    read("zscore", 3, SORTED_SET | FAST, &[key(1, RO | ACCESS)], zset::zscore),
    read("zunion", -3, SORTED_SET, &[counted(1, 1, RO | ACCESS)], |db, args, out| combine::list(db, args, out, Union)),
    write("zunionstore", -4, SORTED_SET | DENY_OOM, &[key(1, OW | UPDATE), counted(2, 1, RO | ACCESS)], |db, args, out| combine::store(db, args, out, Union)).announcing("zunionstore"),
];

#[rustfmt::skip]
pub const PLACES: &[Command] = &[
    write("geoadd", -5, GEO | DENY_OOM, &[key(1, RW | UPDATE)], geo::geoadd),
    read("geodist", -4, GEO, &[key(1, RO | ACCESS)], geo::geodist),
    read("geohash", -2, GEO, &[key(1, RO | ACCESS)], geo::geohash),
    read("geopos", -2, GEO, &[key(1, RO | ACCESS)], geo::geopos),
    write("georadius", -6, GEO | DENY_OOM, &[key(1, RO | ACCESS), parsed(geo::search::destination, OW | UPDATE)], geo::search::store).announcing("georadiusstore"),
    read("georadius_ro", -6, GEO, &[key(1, RO | ACCESS)], geo::search::list),
    write("georadiusbymember", -5, GEO | DENY_OOM, &[key(1, RO | ACCESS), parsed(geo::search::destination, OW | UPDATE)], geo::search::store).announcing("georadiusstore"),
    read("georadiusbymember_ro", -5, GEO, &[key(1, RO | ACCESS)], geo::search::list),
    read("geosearch", -7, GEO, &[key(1, RO | ACCESS)], geo::search::list),
    write("geosearchstore", -8, GEO | DENY_OOM, &[key(1, OW | UPDATE), key(2, RO | ACCESS)], geo::search::store).announcing("geosearchstore"),
];

#[rustfmt::skip]
pub const STREAM_COMMANDS: &[Command] = &[
    write("xack", -4, STREAM | FAST, &[key(1, RW | UPDATE)], stream::pending::xack),
    write("xadd", -5, STREAM | FAST | DENY_OOM, &[key(1, RW | UPDATE)], stream::add::xadd).announcing("xadd"),
    write("xautoclaim", -6, STREAM | FAST, &[key(1, RW | DELETE)], stream::claim::xautoclaim),
    write("xclaim", -6, STREAM | FAST, &[key(1, RW | UPDATE)], stream::claim::xclaim),
    write("xdel", -3, STREAM | FAST, &[key(1, RW | DELETE)], stream::xdel).announcing("xdel"),
    container("xgroup", &[
        write("xgroup|create", -5, STREAM | DENY_OOM, &[key(2, RW | INSERT)], stream::group::create).announcing("xgroup-create"),
        write("xgroup|createconsumer", 5, STREAM | DENY_OOM, &[key(2, RW | INSERT)], stream::group::createconsumer).announcing("xgroup-createconsumer"),
        write("xgroup|delconsumer", 5, STREAM, &[key(2, RW | DELETE)], stream::group::delconsumer).announcing("xgroup-delconsumer"),
        write("xgroup|destroy", 4, STREAM, &[key(2, RW | DELETE)], stream::group::destroy).announcing("xgroup-destroy"),
        session("xgroup|help", 2, STREAM, describe::help),
        write("xgroup|setid", -5, STREAM, &[key(2, RW | UPDATE)], stream::group::setid).announcing("xgroup-setid"),
    ]),
    container("xinfo", &[
        read("xinfo|consumers", 4, STREAM, &[key(2, RO | ACCESS)], stream::info::consumers),
        read("xinfo|groups", 3, STREAM, &[key(2, RO | ACCESS)], stream::info::groups),
        session("xinfo|help", 2, STREAM, describe::help),
        read("xinfo|stream", -3, STREAM, &[key(2, RO | ACCESS)], stream::info::stream),
    ]),
    read("xlen", 2, STREAM | FAST, &[key(1, RO)], stream::xlen),
    read("xpending", -3, STREAM, &[key(1, RO | ACCESS)], stream::pending::xpending),
    read("xrange", -4, STREAM, &[key(1, RO | ACCESS)], |db, args, out| stream::range(db, args, out, false)),
    slot("xread", -4, READ | STREAM | BLOCKING, &[STREAMS], stream::read::xread),
    slot("xreadgroup", -7, WRITE | STREAM | BLOCKING, &[STREAMS], stream::read::xreadgroup),
    read("xrevrange", -4, STREAM, &[key(1, RO | ACCESS)], |db, args, out| stream::range(db, args, out, true)),
    write("xsetid", -3, STREAM | FAST | DENY_OOM, &[key(1, RW | UPDATE)], stream::xsetid).announcing("xsetid"),
    write("xtrim", -4, STREAM, &[key(1, RW | DELETE)], stream::add::xtrim).announcing("xtrim"),
];

#[rustfmt::skip]
pub const KEYS: &[Command] = &[
    write("copy", -3, KEYSPACE | DENY_OOM, &[key(1, RO | ACCESS), key(2, OW | UPDATE)], keys::copy).announcing("copy_to"),
    session("dbsize", 1, KEYSPACE | READ | FAST, keyspace::dbsize),
    write("del", -2, KEYSPACE, &[range(1, -1, 1, RM | DELETE)], keys::del),
    read("dump", 2, KEYSPACE, &[key(1, RO | ACCESS)], keys::dump),
    read("exists", -2, KEYSPACE | FAST, &[range(1, -1, 1, RO)], keys::exists),
    write("expire", -3, KEYSPACE | FAST, &[key(1, RW | UPDATE)], |db, args, out| expiry::expire(db, args, out, Ex)),
    write("expireat", -3, KEYSPACE | FAST, &[key(1, RW | UPDATE)], |db, args, out| expiry::expire(db, args, out, ExAt)),
    read("expiretime", 2, KEYSPACE | FAST, &[key(1, RO | ACCESS)], |db, args, out| expiry::ttl(db, args, out, ExAt)),
    node("flushall", -1, KEYSPACE | WRITE | DANGEROUS, keyspace::flushall),
    node("flushdb", -1, KEYSPACE | WRITE | DANGEROUS, keyspace::flushall),
    node("keys", 2, KEYSPACE | READ | DANGEROUS, keyspace::keys),
    container("memory", &[
        session("memory|help", 2, SLOW, describe::help),
        read("memory|usage", -3, SLOW, &[key(2, RO)], keys::memory_usage),
    ]),
    node("migrate", -6, KEYSPACE | WRITE | DANGEROUS, migrate::migrate).with_keys(&[parsed(migrate::keys, RW | ACCESS | DELETE)]),
    write("move", 3, KEYSPACE | FAST, &[key(1, RW | ACCESS | UPDATE)], keys::move_key),
    container("object", &[
        slot("object|encoding", 3, KEYSPACE | READ, &[key(2, RO)], object::encoding),
        read("object|freq", 3, KEYSPACE, &[key(2, RO)], object::untracked),
        session("object|help", 2, KEYSPACE, describe::help),
        read("object|idletime", 3, KEYSPACE, &[key(2, RO)], object::untracked),
        read("object|refcount", 3, KEYSPACE, &[key(2, RO)], object::refcount),
    ]),
    write("persist", 2, KEYSPACE | FAST, &[key(1, RW | UPDATE)], expiry::persist),
    write("pexpire", -3, KEYSPACE | FAST, &[key(1, RW | UPDATE)], |db, args, out| expiry::expire(db, args, out, Px)),
    write("pexpireat", -3, KEYSPACE | FAST, &[key(1, RW | UPDATE)], |db, args, out| expiry::expire(db, args, out, PxAt)),
    read("pexpiretime", 2, KEYSPACE | FAST, &[key(1, RO | ACCESS)], |db, args, out| expiry::ttl(db, args, out, PxAt)),
    read("pttl", 2, KEYSPACE | FAST, &[key(1, RO | ACCESS)], |db, args, out| expiry::ttl(db, args, out, Px)),
    node("randomkey", 1, KEYSPACE | READ, keyspace::randomkey),
    write("rename", 3, KEYSPACE, &[key(1, RW | ACCESS | DELETE), key(2, OW | UPDATE)], keys::rename),
    write("renamenx", 3, KEYSPACE | FAST, &[key(1, RW | ACCESS | DELETE), key(2, OW | INSERT)], keys::renamenx),
    write("restore", -4, KEYSPACE | DANGEROUS | DENY_OOM, &[key(1, OW | UPDATE)], keys::restore).announcing("restore"),
    write("restore-asking", -4, KEYSPACE | DANGEROUS | DENY_OOM | ASKING, &[key(1, OW | UPDATE)], keys::restore).announcing("restore"),
    node("scan", -2, KEYSPACE | READ, keyspace::scan),
    slot("sort", -2, WRITE | SET | SORTED_SET | LIST | DANGEROUS | DENY_OOM, &[key(1, RO | ACCESS), parsed(sort::destination, OW | UPDATE)], sort::sort).announcing("sortstore"),
    slot("sort_ro", -2, READ | SET | SORTED_SET | LIST | DANGEROUS, &[key(1, RO | ACCESS)], sort::sort),
    session("swapdb", 3, KEYSPACE | WRITE | FAST | DANGEROUS, keys::swapdb),
    read("touch", -2, KEYSPACE | FAST, &[range(1, -1, 1, RO)], keys::touch),
    read("ttl", 2, KEYSPACE | FAST, &[key(1, RO | ACCESS)], |db, args, out| expiry::ttl(db, args, out, Ex)),
    read("type", 2, KEYSPACE | FAST, &[key(1, RO)], keys::type_of),
    write("unlink", -2, KEYSPACE | FAST, &[range(1, -1, 1, RM | DELETE)], keys::del),
];
