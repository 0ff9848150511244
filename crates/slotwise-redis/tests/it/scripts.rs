//! What scripts may not do, and what they do to a cluster.

use std::time::Duration;

use slotwise_redis::{Endpoint, Rdb, Value};
use slotwise_router::Cluster;
use test_disk::TestDisk;
use test_servers::wait_until;

use crate::rig::Rig;
use crate::wire::Wire;

const LIBRARY: &str = "#!lua name=lib\nredis.register_function('seven', function() return 7 end)";

fn eval(wire: &mut Wire, script: &str) -> String {
    wire.call(&["EVAL", script, "1", "k"]).to_string()
}

#[test]
fn no_script_escapes_or_harms_its_node() {
    let cluster = Cluster::<Value>::builder().shards(1).build().unwrap();
    let endpoint = Endpoint::builder()
        .script_memory(4 << 20)
        .script_timeout(Duration::from_millis(300))
        .start(&cluster)
        .unwrap();
    let mut wire = Wire::to(endpoint.addresses()[0]);
    for (script, problem) in [
        ("return select(2, pcall(string.byte, ('x'):rep(99), 1, 99))", ":120"),
        (
            "return select(2, xpcall(function() return ('x'):rep(99):byte(1, 99) end, error))",
            ":120",
        ),
        ("return io", "nonexistent global variable 'io'"),
        ("return getfenv", "nonexistent global variable"),
        ("loadstring('leak = 1')()", "readonly table"),
        ("table.insert(math, 1)", "readonly table"),
        ("setmetatable(string, {})", "readonly table"),
        ("return assert(loadstring(string.dump(function() end)))", "binary chunks"),
        ("\x1bLuaQ", "Error compiling"),
        ("local t = {} for i = 1, 1e9 do t[i] = ('x'):rep(1000) .. i end", "not enough memory"),
        (
            "local t = {('x'):rep(999)} for i = 1, 99 do t = {t, t} end return cjson.encode(t)",
            "not enough memory",
        ),
        ("local function f() return 1 + f() end f()", "stack overflow"),
        ("local t = {} t[1] = t return t", "reached lua stack limit"),
        ("return cjson.decode(('['):rep(9999))", "too many nested"),
        ("return cmsgpack.unpack(('\\145'):rep(9999))", "Bad data format"),
        ("return ('a'):rep(1e5):find(('a?'):rep(1e5))", "pattern too complex"),
        ("while true do pcall(function() while true do end end) end", "ran for more than 300ms"),
        (
            "xpcall(function() while true do end end, function() while true do end end)",
            "ran for more",
        ),
        (
            "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
            "ran for more",
        ),
        ("return redis.call('get', 'elsewhere')", "do not hash to the same slot"),
        ("return redis.call('keys', '*')", "names no keys"),
    ] {
        let reply = eval(&mut wire, script);
        assert!(reply.contains(problem), "{script}: {reply}");
        assert_eq!(eval(&mut wire, "return #('x'):rep(1e6)"), ":1000000", "after {script}");
    }
    assert_eq!(
        eval(
            &mut wire,
            "local t = {} for i = 1, 7900 do t[i] = 'x' end return redis.call('rpush', 'k', unpack(t))"
        ),
        ":7900"
    );
}

#[test]
fn a_long_script_makes_its_node_busy_until_it_is_killed_and_holds_only_its_slot() {
    let rig = Rig::new(1, 1);
    let (mut runner, mut other, master) = (rig.at("k"), rig.at("k"), rig.master_of("k"));
    other.expect(&[("CONFIG SET busy-reply-threshold 10", "+OK")]);
    runner.send(&["EVAL", "while true do end", "1", "k"]);
    wait_until("it is busy", || other.run("PING").starts_with("-BUSY"));
    for key in (0..100).map(|number| format!("key{number}")).take(3) {
        rig.cluster.client().insert(key, "v".into()).unwrap();
    }
    assert!(other.run("FUNCTION KILL").starts_with("-BUSY"));
    other.expect(&[("SCRIPT KILL", "+OK")]);
    assert!(runner.hear().contains("Script killed by user with SCRIPT KILL"));
    other.expect(&[("PING", "+PONG")]);

    // It outlasts the node timeout.
    let slow =
        "redis.call('set', 'k', 1) local start = os.clock() while os.clock() < start + 3 do end";
    runner.send(&["EVAL", slow, "1", "k"]);
    wait_until("it is busy", || other.run("SCRIPT KILL").starts_with("-UNKILLABLE"));
    assert_eq!((runner.hear(), rig.master_of("k")), ("nil".into(), master));
}

#[test]
fn a_replica_gets_a_scripts_effects_and_its_shards_functions() {
    let rig = Rig::new(1, 1);
    let (mut master, mut replica) = (rig.at("k"), rig.connect(rig.replica_of("k")));
    let time = eval(
        &mut master,
        "redis.call('set', 'k', redis.call('time')[2]) return redis.call('get', 'k')",
    );
    assert_eq!(master.call(&["FUNCTION", "LOAD", LIBRARY]).text(), "lib");
    master.expect(&[("WAIT 1 0", ":1")]);
    replica.expect(&[("READONLY", "+OK"), ("GET k", &time), ("FCALL seven 0", ":7")]);
    assert!(replica.run("FUNCTION FLUSH").starts_with("-READONLY"));
}

#[test]
fn functions_and_effects_are_in_the_folder() {
    let serve = |disk: &TestDisk| {
        let cluster = Cluster::<Value>::builder()
            .shards(1)
            .codec(Rdb)
            .open_with("folder", disk.options())
            .unwrap();
        let endpoint = Endpoint::start(&cluster).unwrap();
        (Wire::to(endpoint.addresses()[0]), endpoint, cluster)
    };
    let disk = TestDisk::default();
    let (mut wire, _endpoint, _cluster) = serve(&disk);
    wire.call(&["FUNCTION", "LOAD", LIBRARY]);
    eval(&mut wire, "redis.call('incr', 'k') redis.call('incr', 'k')");
    let (mut wire, _endpoint, _cluster) = serve(&disk.after_kill());
    wire.expect(&[("FCALL seven 0", ":7"), ("GET k", "$2")]);
    let dump = wire.query("FUNCTION DUMP").bytes;
    wire.expect(&[("FUNCTION FLUSH", "+OK"), ("FCALL seven 0", "-ERR Function not found")]);
    assert_eq!(wire.call(&[&b"FUNCTION"[..], b"RESTORE", &dump]).text(), "OK");
    wire.expect(&[("FCALL seven 0", ":7")]);
}

#[test]
fn the_first_version_of_the_functions_file_still_opens() {
    let libraries =
        slotwise_redis::rdb::libraries::of_file(include_bytes!("../fixtures/functions-v1"))
            .unwrap();
    assert_eq!(libraries, [(0, LIBRARY.into())]);
}
