//! `slotwise copy --follow`.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use test_servers::Server;

use crate::program::{command, run};

#[test]
#[cfg(unix)]
#[ignore = "needs redis-server"]
fn a_cut_over_ends_with_the_target_whole() {
    let (from, to) = (Server::start(), Server::start());
    from.run(("RPUSH", "list", 1));
    to.run(&["MSET", "list", "theirs", "extra", "theirs"]);
    let arguments = ["copy", &from.url(), &to.url(), "--follow"];
    run(arguments).ends(2, r#"already has "list", which --overwrite replaces"#);
    run(["copy", "a.rdb", &to.url(), "--follow"]).ends(2, "from one URL to another");

    run(["copy", &from.url(), &from.url(), "--follow", "--overwrite"]).ends(2, "its own writes");

    let mut command = command();
    command.args(arguments).args(["--overwrite", "--prune", "--verify"]);
    let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(process.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(said.any(|line| line.starts_with("caught up")));
    from.run((
        "FUNCTION",
        "LOAD",
        "#!lua name=l\nredis.register_function('f', function() return 7 end)",
    ));
    from.run(("EVAL", "for i = 1, 20000 do redis.call('set', i, i) end", 0));
    from.run(("RPUSH", "list", 2));
    assert!(Command::new("kill").arg(process.id().to_string()).status().unwrap().success());
    let output = process.wait_with_output().unwrap();
    assert_eq!(
        (output.status.code(), &*output.stdout),
        (Some(0), &b"keys: 20,001 copied, 20,001 verified\n"[..]),
        "{:?}",
        Vec::from_iter(said)
    );
    assert_eq!(
        (
            to.query::<u64>("DBSIZE"),
            to.query::<u64>(("LLEN", "list")),
            to.query::<u64>(("FCALL", "f", 0))
        ),
        (20_001, 2, 7)
    );
}
