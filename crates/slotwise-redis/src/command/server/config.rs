//! `CONFIG`. It has only the settings that mean something here.

use std::sync::Arc;

use super::{Context, Refusal, Result, acl, persistence, quote, refusal, scan};
use crate::acl::{DEFAULT, User};
use crate::command::args::Args;
use crate::db::Class;
use crate::host::{NUMBERS, Number, Settings, Stats};
use crate::resp::Reply;
use crate::resp::number::parse_integer;
use crate::{glob, limits};

const OUTPUT_LIMIT: &str = "client-output-buffer-limit";

/// What is chosen when the cluster is built. The only value to set is the one in force.
fn fixed(cx: &Context) -> Vec<(&'static str, String)> {
    let (member, folder) = (cx.backend.member(), persistence::status(cx));
    let yes_or_no = |is_on: bool| if is_on { "yes" } else { "no" }.to_owned();
    let mut settings = vec![
        ("appendonly", yes_or_no(folder.is_some())),
        ("bind", cx.host.address.ip().to_string()),
        ("client-query-buffer-limit", limits::REQUEST_BYTES.to_string()),
        ("cluster-databases", "1".into()),
        ("cluster-enabled", yes_or_no(member.is_some())),
        ("databases", "1".into()),
        ("hz", "10".into()),
        ("list-compress-depth", "0".into()),
        ("port", cx.host.address.port().to_string()),
        ("rdbcompression", "no".into()),
        ("replica-read-only", "yes".into()),
        ("sanitize-dump-payload", "yes".into()),
        ("save", String::new()),
    ];
    settings.extend(
        member.map(|it| ("cluster-node-timeout", it.node_timeout().as_millis().to_string())),
    );
    settings
        .extend(folder.map(|it| ("appendfsync", persistence::fsync_name(it.durability).into())));
    settings
}

fn all(cx: &Context) -> Vec<(&'static str, String)> {
    let (settings, mut all) = (&cx.host.settings, fixed(cx));
    all.extend(
        NUMBERS
            .iter()
            .zip(settings.numbers)
            .flat_map(|(row, it)| row.names.iter().map(move |&name| (name, it.to_string()))),
    );
    all.push(("maxmemory-policy", settings.policy.into()));
    all.push(("notify-keyspace-events", letters(settings.classes)));
    all.push((
        OUTPUT_LIMIT,
        format!("pubsub {} 0 0", cx.host.clients.limit.unwrap_or(limits::SUBSCRIBER_BYTES)),
    ));
    all
}

fn letters(classes: u16) -> String {
    let has_all = classes & Class::ALL == Class::ALL;
    let rest = if has_all { classes & !Class::ALL } else { classes };
    let others =
        Class::LETTERS.chars().enumerate().filter(|(at, _)| rest >> at & 1 == 1).map(|it| it.1);
    has_all.then_some('A').into_iter().chain(others).collect()
}

pub fn get(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let patterns = args[2..].iter().map(|word| Ok(scan::pattern(word)?.to_ascii_lowercase()));
    let (patterns, mut settings) = (patterns.collect::<Result<Vec<_>>>()?, all(cx));
    settings
        .retain(|(name, _)| patterns.iter().any(|pattern| glob::matches(pattern, name.as_bytes())));
    out.map(settings.len());
    settings.iter().for_each(|(name, value)| out.field(name).bulk(value));
    Ok(())
}

/// The changes of one command, which count together or not at all.
struct Changes<'a> {
    settings: Settings,
    output_limit: Option<usize>,
    password: Option<&'a [u8]>,
}

impl<'a> Changes<'a> {
    /// `None` if there is no such setting.
    fn add(&mut self, name: &str, value: &'a [u8]) -> Option<std::result::Result<(), String>> {
        Some(match name {
            "maxmemory-policy" => {
                let policy = Settings::POLICIES
                    .into_iter()
                    .find(|it| it.as_bytes().eq_ignore_ascii_case(value));
                let unknown = || {
                    format!(
                        "argument(s) must be one of the following: {}",
                        Settings::POLICIES.join(", ")
                    )
                };
                policy.map(|policy| self.settings.policy = policy).ok_or_else(unknown)
            }
            "notify-keyspace-events" => {
                let class = |&letter: &u8| {
                    if letter == b'A' {
                        Some(Class::ALL)
                    } else {
                        Class::LETTERS.find(char::from(letter)).map(|at| 1 << at)
                    }
                };
                let classes = value.iter().try_fold(0, |all, letter| Some(all | class(letter)?));
                classes
                    .map(|it| self.settings.classes = it)
                    .ok_or("Invalid event class character. Use 'Ag$lshzxeKEtmdn'.".into())
            }
            "requirepass" => {
                self.password = Some(value);
                Ok(())
            }
            OUTPUT_LIMIT => match Vec::from_iter(value.split(|&byte| byte == b' '))[..] {
                [b"pubsub", hard, b"0", b"0"] => bytes(hard)
                    .map(|it| self.output_limit = it.try_into().ok())
                    .ok_or("the limit is no size".into()),
                _ => Err("only `pubsub BYTES 0 0` can be set".into()),
            },
            _ => {
                let (at, row) =
                    NUMBERS.iter().enumerate().find(|(_, row)| row.names.contains(&name))?;
                match if row.is_bytes { bytes(value) } else { parse_integer(value) } {
                    Some(number) if row.range.contains(&number) => {
                        self.settings.numbers[at] = number;
                        Ok(())
                    }
                    Some(_) => Err(format!(
                        "argument must be between {} and {} inclusive",
                        row.range.start(),
                        row.range.end()
                    )),
                    None if row.is_bytes => Err("argument must be a memory value".into()),
                    None => Err("argument couldn't be parsed into an integer".into()),
                }
            }
        })
    }
}

/// A size such as `10mb`.
fn bytes(word: &[u8]) -> Option<i64> {
    let (digits, unit) =
        word.split_at(word.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let units = [
        ("", 1),
        ("b", 1),
        ("k", 1000),
        ("kb", 1 << 10),
        ("m", 1_000_000),
        ("mb", 1 << 20),
        ("g", 1_000_000_000),
        ("gb", 1 << 30),
    ];
    parse_integer(digits)?
        .checked_mul(units.iter().find(|it| it.0.as_bytes().eq_ignore_ascii_case(unit))?.1)
}

pub fn set(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let ((pairs, []), fixed) = (args[2..].as_chunks(), fixed(cx)) else {
        return Err(Refusal::SYNTAX);
    };
    let mut changes = Changes {
        settings: cx.host.settings.clone(),
        output_limit: cx.host.clients.limit,
        password: None,
    };
    let failed = |name: &str, problem: &str| {
        refusal!("CONFIG SET failed (possibly related to argument '{name}') - {problem}")
    };
    for (at, [name, value]) in pairs.iter().enumerate() {
        let is_repeated = pairs[..at].iter().any(|earlier| earlier[0].eq_ignore_ascii_case(name));
        let name = quote(name).to_ascii_lowercase();
        let outcome = match fixed.iter().find(|it| it.0 == name) {
            _ if is_repeated => Some(Err("duplicate parameter".into())),
            Some((_, current)) if current.as_bytes() == *value => Some(Ok(())),
            Some(_) => Some(Err("can't set immutable config".into())),
            None => changes.add(&name, value),
        };
        let outcome = outcome.ok_or_else(|| {
            refusal!("Unknown option or number of arguments for CONFIG SET - '{name}'")
        })?;
        outcome.map_err(|problem| failed(&name, &problem))?;
    }
    let Changes { mut settings, output_limit, password } = changes;
    let bound =
        |it: &Settings| Some(it.size(Number::MaxMemory)).filter(|&bytes| bytes > 0 && it.evicts());
    if bound(&settings) != bound(&cx.host.settings)
        && (cx.host.setup.read_only || !cx.backend.set_max_bytes(bound(&settings)))
    {
        return Err(failed(
            "maxmemory",
            "only a writable cache that weighs its values can evict by size",
        ));
    }
    if let Some(password) = password {
        let user = User::clone(&cx.host.users[DEFAULT])
            .with_password(Some(password).filter(|it| !it.is_empty()));
        cx.host.users.insert(DEFAULT.into(), Arc::new(user));
        acl::apply_changes(cx);
    }
    settings.derive();
    (cx.host.settings, cx.host.clients.limit) = (settings, output_limit);
    if cx.host.settings.tuning.classes != 0 {
        cx.host.observe(true);
    }
    out.ok();
    Ok(())
}

pub fn resetstat(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    let Stats { changes, slow, next_slow_id, held_clients, .. } =
        std::mem::take(&mut cx.host.stats);
    cx.host.stats = Stats {
        changes,
        slow,
        next_slow_id,
        held_clients,
        store_before: cx.backend.usage().stats,
        ..Stats::default()
    };
    cx.host.clients.cut_off = 0;
    out.ok();
    Ok(())
}

pub fn rewrite(_: &mut Context, _: Args, _: &mut Reply) -> Result {
    Err(refusal!("The server is running without a config file"))
}
