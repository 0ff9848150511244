//! The same random commands go to us and to a real server, and must get the same replies.

pub mod grammar;
mod scenarios;

use test_servers::{NEWEST, Setup};

use crate::rig::Rig;
use crate::wire::{Frame, Wire};

#[test]
#[ignore = "needs valkey-server"]
fn random_commands_get_valkeys_replies() {
    compare_with(NEWEST[0]);
}

#[test]
#[ignore = "needs redis8-server"]
fn random_commands_get_redis_replies_where_it_agrees_with_valkey() {
    compare_with(NEWEST[1]);
}

/// `DIFFERENTIAL_SEEDS=1000` makes a longer run.
fn compare_with(program: &'static str) {
    let seeds = std::env::var("DIFFERENTIAL_SEEDS").map_or(12, |seeds| seeds.parse().unwrap());
    let server = Setup::new().program(program).cluster(1, 0);
    let real = server.nodes[0].address().parse().unwrap();
    let rig = Rig::new(1, 0);

    let mut differences = Vec::new();
    for seed in 0..seeds {
        let mut pair = Pair {
            ours: rig.at("k"),
            real: Wire::to(real),
            is_redis: program != NEWEST[0],
            queued: None,
        };
        if let Err(difference) = pair.play(seed) {
            differences.push(format!("seed {seed}: {difference}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

struct Pair {
    ours: Wire,
    real: Wire,
    /// Valkey decides what is right, so Redis may word its errors otherwise.
    is_redis: bool,
    /// The commands queued since `MULTI`.
    queued: Option<Vec<Vec<String>>>,
}

fn words(command: &str) -> Vec<String> {
    command.split(' ').map(String::from).collect()
}

impl Pair {
    fn play(&mut self, seed: u64) -> Result<(), String> {
        let mut rng = fastrand::Rng::with_seed(seed);
        for wire in [&mut self.ours, &mut self.real] {
            assert!(!wire.query(&format!("HELLO {}", 2 + seed % 2)).is_error());
        }
        self.step(words("FLUSHALL"))?;
        for step in 1..=2000 {
            match self.queued {
                Some(_) if rng.u8(..4) == 0 => self.step(words("EXEC"))?,
                None if step % 100 == 0 => self.compare_contents()?,
                _ => self.step(grammar::command(&mut rng))?,
            }
        }
        Ok(())
    }

    fn compare_contents(&mut self) -> Result<(), String> {
        for key in grammar::keys() {
            let read = match self.real.query(&format!("TYPE {key}")).text().as_str() {
                "hash" => format!("HGETALL {key}"),
                "list" => format!("LRANGE {key} 0 -1"),
                "set" => format!("SMEMBERS {key}"),
                "zset" => format!("ZRANGE {key} 0 -1 WITHSCORES"),
                "stream" => format!("XRANGE {key} - +"),
                _ => format!("GET {key}"),
            };
            self.step(words(&read))?;
            self.step(words(&format!("PEXPIRETIME {key}")))?;
        }
        Ok(())
    }

    fn step(&mut self, command: Vec<String>) -> Result<(), String> {
        let name = command[0].to_uppercase();
        let needs_help = matches!(&*name, "DBSIZE" | "SPOP" | "INCRBYFLOAT" | "HINCRBYFLOAT");
        if needs_help && self.queued.is_some()
            || self.is_redis && grammar::differs_in_redis(&command)
        {
            return Ok(());
        }
        if name == "DBSIZE" {
            // A real server counts a key that was set with a past deadline, until it meets it.
            self.real.query("SCAN 0 COUNT 100000");
        }
        let (ours, real) = (self.ours.call(&command), self.real.call(&command));
        let agree = match &self.queued {
            // Which of several reasons a real server gives depends on the order they arose in.
            Some(_)
                if name == "EXEC"
                    && [&ours, &real].iter().any(|it| it.text().starts_with("CROSSSLOT")) =>
            {
                ours.kind != '*' && real.kind != '*'
            }
            Some(queued) if name == "EXEC" && ours.kind == '*' => {
                for (command, (ours, real)) in queued.iter().zip(ours.items.iter().zip(&real.items))
                {
                    if !self.agree(command, ours, real) {
                        return Err(format!("queued {command:?}\n  ours: {ours}\n  real: {real}"));
                    }
                }
                (ours.items.len(), real.items.len()) == (queued.len(), queued.len())
            }
            _ => self.agree(&command, &ours, &real),
        };
        if !agree {
            return Err(format!("{command:?}\n  ours: {ours}\n  real: {real}"));
        }
        match (name.as_str(), ours.to_string().as_str()) {
            (_, "+QUEUED") => self.queued.as_mut().unwrap().push(command),
            ("MULTI", "+OK") => self.queued = Some(Vec::new()),
            ("EXEC", _) | ("DISCARD", "+OK") => self.queued = None,
            _ if !ours.is_error() => self.correct(&name, &command, &ours, &real)?,
            _ => {}
        }
        Ok(())
    }

    /// Has the real server make the choice that we made, where there is one to make.
    fn correct(
        &mut self,
        name: &str,
        command: &[String],
        ours: &Frame,
        real: &Frame,
    ) -> Result<(), String> {
        let members = |reply: &Frame| match reply.kind {
            '$' => vec![reply.text()],
            _ => reply.items.iter().map(Frame::text).collect(),
        };
        match name {
            "SPOP" => {
                let mut edit =
                    |verb: &str, member: &str| self.real.call(&[verb, &command[1], member]).text();
                members(real).iter().for_each(|member| _ = edit("SADD", member));
                if !members(ours).iter().all(|member| edit("SREM", member) == "1") {
                    return Err(format!("{command:?} popped {ours}, which were not all members"));
                }
            }
            "INCRBYFLOAT" => {
                _ = self.real.call(&["SET", command[1].as_str(), &ours.text(), "KEEPTTL"])
            }
            "HINCRBYFLOAT" => {
                _ = self.real.call(&[
                    "HSETEX",
                    command[1].as_str(),
                    "KEEPTTL",
                    "FIELDS",
                    "1",
                    &command[2],
                    &ours.text(),
                ])
            }
            _ => {}
        }
        Ok(())
    }

    fn agree(&self, command: &[String], ours: &Frame, real: &Frame) -> bool {
        if ours.is_error() || real.is_error() {
            return ours == real || self.is_redis && ours.kind == real.kind;
        }
        let name = command[0].to_uppercase();
        let near = |tolerance: fn(f64) -> f64| match (number(ours), number(real)) {
            (Some(a), Some(b)) => ours.kind == real.kind && (a - b).abs() <= tolerance(b),
            _ => ours == real,
        };
        match name.as_str() {
            "TTL" | "EXPIRETIME" => near(|n| if n < 0.0 { 0.0 } else { 10.0 }),
            "PTTL" | "PEXPIRETIME" => near(|n| if n < 0.0 { 0.0 } else { 10_000.0 }),
            "HTTL" | "HPTTL" | "HEXPIRETIME" | "HPEXPIRETIME" if ours.kind == '*' => {
                let is_near = |(ours, real)| self.agree(&[name[1..].into()], ours, real);
                ours.items.len() == real.items.len()
                    && ours.items.iter().zip(&real.items).all(is_near)
            }
            "INCRBYFLOAT" | "HINCRBYFLOAT" => near(|n| n.abs() * 1e-15),
            "HSCAN" if command.len() == 6 => {
                canonical("SSCAN", ours.clone()) == canonical("SSCAN", real.clone())
            }
            _ => canonical(&name, ours.clone()) == canonical(&name, real.clone()),
        }
    }
}

fn number(frame: &Frame) -> Option<f64> {
    frame.text().parse().ok()
}

/// A reply without what Redis leaves open: order, random picks and the spelling of scores.
fn canonical(name: &str, mut reply: Frame) -> Frame {
    fn each_leaf(frame: &mut Frame, change: &impl Fn(&mut Frame)) {
        change(frame);
        frame.items.iter_mut().for_each(|item| each_leaf(item, change));
    }
    if name.starts_with('Z') || name == "GEOPOS" {
        // Adding zero turns -0 into 0: a real server keeps the sign in some encodings only.
        each_leaf(&mut reply, &|leaf| {
            if let Some(score) = number(leaf) {
                leaf.bytes = format!("{:.9e}", score + 0.0).into();
            }
        });
    }
    let listing =
        if name.ends_with("SCAN") && reply.kind == '*' { &mut reply.items[1] } else { &mut reply };
    match name {
        "HGETALL" | "HSCAN" | "ZSCAN" => listing.items.as_chunks_mut::<2>().0.sort(),
        "HKEYS" | "HVALS" | "SMEMBERS" | "SUNION" | "SINTER" | "SDIFF" | "SSCAN" | "SCAN"
        | "KEYS" => {
            listing.items.sort();
        }
        "SPOP" | "SRANDMEMBER" | "HRANDFIELD" | "ZRANDMEMBER" | "RANDOMKEY" => {
            each_leaf(listing, &|leaf| leaf.bytes.retain(|_| leaf.kind == '_'));
        }
        _ => {}
    }
    reply
}
