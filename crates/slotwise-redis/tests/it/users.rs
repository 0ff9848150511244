//! Users, their rights, and TLS.

use slotwise_redis::{Endpoint, Value};
use slotwise_router::Cluster;

use crate::rig::Rig;
use crate::wire::{Frame, Wire};

#[test]
fn every_command_is_refused_to_a_user_without_it_or_without_its_keys() {
    let rig = Rig::new(1, 0);
    let (mut admin, mut user) = (rig.at("k"), rig.at("k"));
    admin.expect(&[("SET 1 1", "+OK"), ("ACL SETUSER user on nopass", "+OK")]);
    user.expect(&[("AUTH user x", "+OK")]);
    let (names, mut with_keys) = (admin.query("COMMAND LIST").items, 0);
    for name in names
        .iter()
        .map(Frame::text)
        .filter(|it| !matches!(&**it, "auth" | "hello" | "quit" | "reset"))
    {
        let info = admin.query(&format!("COMMAND INFO {name}")).items.remove(0);
        if !info.items[9].items.is_empty() {
            continue;
        }
        let mut words = Vec::from_iter(name.split('|'));
        let arity = info.items[1].text().parse::<isize>().unwrap();
        words.resize(
            arity.unsigned_abs() + usize::from(name.contains("eval") || name.contains("fcall")),
            "1",
        );
        admin.expect(&[(&format!("ACL SETUSER user +@all allkeys allchannels -{name}"), "+OK")]);
        assert_eq!(
            user.call(&words).text().replace("EXECABORT Transaction discarded because of: ", ""),
            format!("NOPERM User user has no permissions to run the '{name}' command")
        );
        if !admin.call(&[&["COMMAND", "GETKEYS"], &words[..]].concat()).is_error() {
            admin.expect(&[("ACL SETUSER user +@all resetkeys ~other resetchannels", "+OK")]);
            assert!(
                user.call(&words).text().starts_with("NOPERM No permissions to access a"),
                "{name}"
            );
            with_keys += 1;
        }
    }
    assert!(with_keys > 180, "{with_keys}");
    admin.expect(&[("DBSIZE", ":1"), ("GET 1", "$1"), ("TTL 1", ":-1")]);
}

#[test]
fn a_file_is_taken_whole_or_refused_by_line_and_shows_no_secret() {
    let (cluster, folder) =
        (Cluster::<Value>::builder().shards(1).build().unwrap(), tempfile::tempdir().unwrap());
    let path = folder.path().join("users.acl");
    let start = |text: &str| {
        std::fs::write(&path, text).unwrap();
        Endpoint::builder().acl_file(&path).start(&cluster)
    };
    let error = start("user a on\r\n\r\nuser b >hunter2 hunter3").err().unwrap().to_string();
    assert!(error.contains("line 3") && !error.contains("hunter"), "{error}");

    let endpoint =
        start("\u{feff}user default off\r\n\r\nuser ops on >hunter2 ~* &* +@all").unwrap();
    let [mut ops, mut monitor, mut listener] = [(); 3].map(|()| Wire::to(endpoint.addresses()[0]));
    ops.expect(&[
        ("GET k", "-NOAUTH Authentication required."),
        ("AUTH ops hunter2", "+OK"),
        ("CONFIG SET slowlog-log-slower-than 0", "+OK"),
    ]);
    monitor.expect(&[("AUTH ops hunter2", "+OK"), ("MONITOR", "+OK")]);
    ops.expect(&[
        ("ACL SETUSER app on >hunter3 &news +subscribe", "+OK"),
        ("ACL SAVE", "+OK"),
        ("ACL LOAD", "+OK"),
    ]);
    listener.run("AUTH app hunter4");
    listener.expect(&[("AUTH app hunter3", "+OK"), ("SUBSCRIBE news", "*[$subscribe, $news, :1]")]);
    let shown = [
        monitor.hear(),
        monitor.hear(),
        ops.run("SLOWLOG GET"),
        ops.run("ACL LOG"),
        ops.run("ACL LIST"),
        std::fs::read_to_string(&path).unwrap(),
    ];
    assert!(shown.iter().all(|it| it.len() > 30 && !it.contains("hunter")), "{shown:?}");
    ops.expect(&[("ACL SETUSER app resetchannels", "+OK")]);
    assert_eq!(listener.rest(), "");
}

#[test]
#[cfg(all(feature = "tls", feature = "remote"))]
#[ignore = "needs openssl and redis-cli"]
fn clients_with_certificates_work_over_tls_through_a_reshard() {
    use slotwise_core::Slot;
    use slotwise_redis::remote::{Options, connect};

    let (files, cluster) = (
        test_servers::Certificates::generate(),
        Cluster::<Value>::builder().shards(2).build().unwrap(),
    );
    let [authority, certificate, key] =
        [files.authority(), files.certificate(), files.key()].map(|it| std::fs::read(it).unwrap());
    let endpoint = Endpoint::builder()
        .tls(&*certificate, &*key)
        .client_authorities(&*authority)
        .start(&cluster)
        .unwrap();
    let address = endpoint.addresses()[0];
    let options = Options::new(format!("rediss://{address}")).certificate_authority(authority);
    assert!(
        connect::<String>(options.clone().retry_for(std::time::Duration::ZERO))
            .and_then(|it| it.get("foo"))
            .is_err()
    );
    let (client, big) = (
        connect::<String>(options.client_certificate(certificate, key)).unwrap(),
        "x".repeat(5 << 20),
    );
    client.insert("foo", big.clone()).unwrap();
    let strlen = || {
        let mut cli = std::process::Command::new("redis-cli");
        cli.args(["-c", "--tls", "-p", &address.port().to_string()])
            .arg("--cacert")
            .arg(files.authority());
        cli.arg("--cert")
            .arg(files.certificate())
            .arg("--key")
            .arg(files.key())
            .args(["EXISTS", "foo"])
            .output()
            .unwrap()
            .stdout
    };
    assert_eq!(strlen(), b"1\n");
    cluster.move_slots(Slot::of("foo"), cluster.owner_of(Slot::of("bar")).unwrap()).unwrap();
    assert!(client.get("foo").unwrap() == Some(big) && strlen() == b"1\n");
}
