//! Fixed conversations on several connections, which must go as they do with Valkey.

use std::net::SocketAddr;

use test_servers::{NEWEST, Setup};

use crate::rig::Rig;
use crate::wire::Wire;

/// Each step names a connection, from `a` to `c`. Then `:` runs a command, `!` runs one that blocks,
/// and `?` reads one more reply. Lua code stands between backticks.
const CHANNELS: &str = "
    a: SUBSCRIBE one two; a?; b: HELLO 3; b: PSUBSCRIBE t*; b: SSUBSCRIBE two; c: PUBLISH two hello; a?; b?
    c: SPUBLISH two shard; b?; a: GET k; a: PING; b: GET k; c: PUBSUB NUMSUB two none; c: PUBSUB NUMPAT
    c: PUBSUB SHARDCHANNELS; c: PUBSUB CHANNELS o*; a: UNSUBSCRIBE one; a: PUNSUBSCRIBE; a: RESET; a: GET k
    c: CONFIG SET notify-keyspace-events EA; c: CONFIG GET notify-keyspace-events; a: PSUBSCRIBE __key*
    c: SET {t}a 1 EX 100; a?; a?; c: INCR {t}a; a?; c: RENAME {t}a {t}b; a?; a?; c: LPUSH {t}l 1; a?; c: RPOP {t}l; a?; a?
    c: XADD {t}x 1 a b; a?; c: XGROUP CREATE {t}x g 0; a?; c: HSET {t}h f v; a?; c: HEXPIRE {t}h 100 FIELDS 1 f; a?
    c: PEXPIRE {t}b 1; a?; a?; c: ZADD {t}z 1 m; a?; c: ZINCRBY {t}z 1 m; a?; c: CONFIG SET notify-keyspace-events K";

const BLOCKING: &str = "
    a! BLPOP {t}a {t}b 0; b! BRPOP {t}b 0; c: RPUSH {t}b 1 2 3; a?; b?; c: LRANGE {t}b 0 -1
    a! BLMOVE {t}c {t}d LEFT RIGHT 0; b! BLMPOP 0 1 {t}d LEFT COUNT 2; c: LPUSH {t}c x; a?; b?
    a! BZPOPMIN {t}z 0; c: MULTI; c: ZADD {t}z 2 two; c: ZADD {t}z 1 one; c: EXEC; a?; a: BZMPOP 0 1 {t}z MAX
    a: BLPOP {t}none 0.01; a: BRPOPLPUSH {t}none {t}b 0.01; a: BLPOP {t}none -1; a: BLPOP {t}none x
    a: MULTI; a: BLPOP {t}none 0; a: XREAD BLOCK 0 STREAMS {t}x $; a: EXEC
    b: MULTI; b: SSUBSCRIBE s; b: EXEC
    a! BLPOP {t}e 0; c: SET {t}e text; c: DEL {t}e; c: RENAME {t}b {t}e; a?
    c: XGROUP CREATE {t}x g $ MKSTREAM; a! XREAD BLOCK 0 STREAMS {t}x $; b! XREADGROUP GROUP g me BLOCK 0 STREAMS {t}x >
    c: XADD {t}x 1-1 f v; a?; b?; c: XINFO GROUPS {t}x; b! XREADGROUP GROUP g me BLOCK 0 STREAMS {t}x >; c: DEL {t}x; b?";

const TRACKING: &str = "
    a: HELLO 3; a: CLIENT TRACKING ON; a: GET k; c: SET k 1; a?; c: SET k 2; a: GET k; a: DEL k; a?; a: CLIENT TRACKINGINFO
    a: CLIENT TRACKING ON BCAST; a: CLIENT CACHING YES; a: CLIENT TRACKING OFF; a: CLIENT TRACKING ON OPTIN; a: GET {t}1
    a: CLIENT CACHING YES; a: GET {t}2; c: MSET {t}1 1 {t}2 2; a?; c: FLUSHALL; a?; a: CLIENT GETREDIR
    b: HELLO 3; b: CLIENT TRACKING ON BCAST PREFIX u: NOLOOP; b: SET u:1 1; c: SET v:1 1; c: SET u:2 1; b?
    a: CLIENT TRACKING OFF; a: CLIENT TRACKING ON NOLOOP; a: MULTI; a: SET k 1; a: GET k; a: EXEC; c: SET k 2; a?
    b: CLIENT TRACKING ON BCAST PREFIX u:x; c: CLIENT TRACKING ON REDIRECT 99999; c: CLIENT TRACKING ON PREFIX a";

const USERS: &str = "
    c: ACL SETUSER app on >secret ~app:* %R~shared:* %W~log:* &news.* +@read +@write +@pubsub +@transaction -@dangerous +eval -del
    a: AUTH app wrong; a: AUTH app secret; a: SET app:1 1; a: SET other 1; a: GET shared:1; a: SET shared:1 1; a: DEL app:1
    a: LPUSH log:1 x; a: LPOP log:1; a: SET log:2 x; a: SET log:2 x GET; a: KEYS *; a: CONFIG GET port; a: ACL WHOAMI
    a: PUBLISH news.1 x; a: PUBLISH other x; a: PSUBSCRIBE news.1*; a: SORT app:2 BY app:{2}*; a: MULTI; a: GET other; a: EXEC
    a: MULTI; a: GET shared:1; c: ACL SETUSER app resetkeys ~app:*; a: EXEC
    c: ACL DRYRUN app GET app:1; c: ACL DRYRUN app GET x; c: ACL DRYRUN app FLUSHALL; c: ACL DRYRUN nobody GET x
    c: ACL SETUSER app +nope; c: ACL SETUSER app %X~a; c: ACL USERS; c: ACL DELUSER default
    a! BLPOP app:list 0; c: ACL SETUSER app -blpop; c: LPUSH app:list x; a?; c: LLEN app:list; c: ACL DELUSER app nobody";

#[cfg(feature = "lua")]
const SCRIPTS: &str = r#"
    a: EVAL `return {1, 2.9, 'x', true, false, {ok='fine'}, {err='BAD thing'}, nil, 5}` 0
    a: EVAL `return {KEYS, ARGV}` 1 k a b; a: EVAL `return 1` -1; a: EVAL `return 1` 2 k; a: EVAL `return (` 0
    a: EVAL `return redis.call('set', KEYS[1], 1.5)` 1 k; a: EVAL `return {redis.call('get', 'k'), redis.call('get', 'none') == false}` 0
    a: EVAL `return redis.call('incr', KEYS[1])` 1 k; a: EVAL `return redis.pcall('incr', KEYS[1]).err` 1 k
    a: EVAL `return {pcall(redis.call, 'incr', KEYS[1])}` 1 k; a: EVAL `error('boom')` 0; a: EVAL `error({err='MY own'})` 0
    a: EVAL `return missing` 0; a: EVAL `x = 1` 0; a: EVAL `redis.call = nil` 0; a: EVAL `rawset(_G, 'x', 1)` 0
    a: EVAL `getmetatable('').__index = nil` 0; a: EVAL `return dofile` 0; a: EVAL `return os.execute('true')` 0
    a: EVAL `return redis.call()` 0; a: EVAL `return redis.call('nope')` 0; a: EVAL `return redis.call('get')` 0
    a: EVAL `return redis.call('get', {})` 0; a: EVAL `return redis.call('multi')` 0; a: EVAL_RO `return redis.call('del', 'k')` 0
    a: EVAL `return {redis.error_reply('one'), redis.error_reply('TWO words'), redis.status_reply('s'), redis.sha1hex('')}` 0
    a: EVAL `return redis.call('blpop', KEYS[1], 0)` 1 none; a: EVAL `return {unpack({1, 2, 3}, -2, 2147483647)}` 0
    a: EVAL `redis.call('set', 'n', 5, 'px', 1) local t = redis.call('time')[2] for i = 1, 3e6 do end return {redis.call('incr', 'n'), t == redis.call('time')[2]}` 1 n
    a: EVAL `for name in pairs(os) do return {name, rawget(_G, 'KEYS')} end` 1 k
    a: SCRIPT LOAD `return 7`; a: EVALSHA 59B6AB2FBE0EE4B25733DE0F62E6CDA4899EF8E9 0; a: SCRIPT EXISTS x 59b6ab2fbe0ee4b25733de0f62e6cda4899ef8e9
    a: SCRIPT SHOW 59b6ab2fbe0ee4b25733de0f62e6cda4899ef8e9; a: SCRIPT FLUSH; a: EVALSHA 59b6ab2fbe0ee4b25733de0f62e6cda4899ef8e9 0; a: SCRIPT KILL
    a: EVAL `#!lua flags=no-writes\nreturn redis.call('del', 'k')` 1 k; a: EVAL `#!lua flags=x\n` 0; a: EVAL `#!js\n` 0; a: EVAL_RO `#!lua\nreturn 1` 0
    b: HELLO 3; b: HSET h f v; b: EVAL `redis.setresp(3) return {redis.call('hgetall', 'h'), true, false, {double=1.5}, {set={a=true}}}` 1 h
    a: EVAL `redis.setresp(3) return {redis.call('hgetall', 'h'), true, false, {double=1.5}, {big_number='12'}}` 1 h
    b: EVAL `return {true, false, {verbatim_string={format='md', string='x'}}, {big_number='12'}}` 0
    a: EVAL `math.randomseed(7) return {math.random(100), math.random(5, 9), tostring(math.random())}` 0
    a: EVAL `return cjson.encode({1, 0.1, 1e20, 1/3, 1e-5, 'a/"\1', {}, {a={true}}, cjson.null, {[5]=1}, 123456789012345678})` 0
    a: EVAL `return cjson.encode(cjson.decode(' {"a": [1, -2.5e1, null, "\\u00e9\\ud83d\\ude00"]}'))` 0
    a: EVAL `return {select(2, pcall(cjson.decode, '[1,]')), select(2, pcall(cjson.decode, '{"a" 1}')), select(2, pcall(cjson.encode, {[99]=1}))}` 0
    a: EVAL `return cmsgpack.pack(1, -33, 300, -70000, 2^40, 0.5, 0.1, 'x', {1, {a=true}}, nil, string.rep('y', 40))` 0
    a: EVAL `local t = cmsgpack.pack({1, {2}}, -200, 'z') return {{cmsgpack.unpack(t)}, {cmsgpack.unpack_one(t)}, {cmsgpack.unpack_limit(t, 5, 4)}}` 0
    a: EVAL `local t = struct.pack('>Hb!4i4sBc0<d', 258, -1, -5, 'hi', 2, 'ab', 1.5) return {t, struct.size('!4bi4'), struct.unpack('>Hb!4i4sBc0<d', t)}` 0
    a: EVAL `return {bit.tobit(2^32 + 5), bit.band(-1, 255, 15), bit.bxor(1, 3), bit.lshift(1, 31), bit.rshift(-1, 28), bit.tohex(255, -4), bit.bswap(1)}` 0
    a: FUNCTION LOAD `#!lua name=lib\nredis.register_function('echo', function(keys, args) return {keys, args} end)`
    a: FCALL ECHO 1 k v; a: FCALL_RO echo 0; a: FCALL none 0; a: FCALL echo x; a: FUNCTION LIST WITHCODE; a: FUNCTION STATS
    a: FUNCTION LOAD `#!lua name=lib\nredis.register_function('f', function() end)`; a: FUNCTION LOAD `#!lua name=two\nreturn`
    a: FUNCTION LOAD `#!lua name=two\nredis.register_function('echo', function() end)`; a: FUNCTION LOAD `return 1`
    a: FUNCTION LOAD `#!lua name=two\nredis.register_function('a-b', function() end)`; a: FUNCTION LOAD `#!lua name=two\nredis.call('ping')`
    a: FUNCTION LOAD `#!lua name=two\nredis.register_function{function_name='f', callback=1}`; a: FUNCTION LOAD `#!lua name=two\nwhile true do end`
    a: FUNCTION LOAD REPLACE `#!lua name=lib\nredis.register_function{function_name='f', callback=function() return redis.call('del', 'k') end, flags={'no-writes'}}`
    a: FCALL_RO f 0; b: FUNCTION LIST LIBRARYNAME l*; a: FUNCTION DELETE lib; a: FUNCTION DELETE lib
    c: ACL SETUSER few on nopass ~a* +eval +get; a: AUTH few x; a: EVAL `return redis.call('get', 'b')` 0
    a: EVAL `return {redis.acl_check_cmd('get', 'a'), redis.acl_check_cmd('del', 'a')}` 0; a: EVAL `return 1` 1 b"#;

/// Each step, with what came back.
fn play(script: &str, address: SocketAddr) -> Vec<String> {
    let (mut wires, mut observer, mut blocked) =
        ([(); 3].map(|()| Wire::to(address)), Wire::to(address), [false; 3]);
    observer.expect(&[("FLUSHALL", "+OK")]);
    let play_step = |step: &str| {
        let (at, command) = (usize::from(step.as_bytes()[0] - b'a'), step[2..].trim());
        let words = command.split('`').enumerate().flat_map(|(at, part)| match at % 2 {
            0 => part.split_whitespace().map(String::from).collect(),
            _ => vec![part.replace("\\n", "\n")],
        });
        blocked[at] = step[1..].starts_with('!');
        match &step[1..2] {
            "!" => {
                wires[at].block(command, &mut observer, blocked.iter().filter(|&&it| it).count())
            }
            ":" => wires[at].send(&Vec::from_iter(words)),
            _ => {}
        }
        let reply =
            (!blocked[at]).then(|| wires[at].receive()).filter(|_| !command.starts_with("HELLO"));
        reply.map_or(step.into(), |reply| {
            format!("{step} gives {reply} {}", reply.bytes.escape_ascii())
        })
    };
    script
        .split([';', '\n'])
        .map(str::trim)
        .filter(|step| !step.is_empty())
        .map(play_step)
        .collect()
}

#[test]
#[ignore = "needs valkey-server"]
fn conversations_go_as_with_valkey() {
    let (rig, server) = (Rig::new(1, 0), Setup::new().program(NEWEST[0]).cluster(1, 0));
    let addresses = [rig.endpoint.addresses()[0], server.nodes[0].address().parse().unwrap()];
    let mut differences = Vec::new();
    for script in [
        CHANNELS,
        BLOCKING,
        TRACKING,
        USERS,
        #[cfg(feature = "lua")]
        SCRIPTS,
    ] {
        let [ours, real] = addresses.map(|address| play(script, address));
        let different = ours.into_iter().zip(real).filter(|(ours, real)| ours != real);
        differences.extend(different.map(|(ours, real)| format!("ours: {ours}\nreal: {real}")));
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
