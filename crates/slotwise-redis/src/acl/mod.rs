//! Users and their rights, as Redis's ACL has them.

mod file;
mod log;
mod rules;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use file::{parse, to_text};
pub use log::{Denial, Log};
pub use rules::IsCommand;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::glob;
use crate::value::Bytes;

pub const DEFAULT: &str = "default";

/// The categories of commands, each a bit at the place of its name.
pub const CATEGORIES: [&str; 21] = [
    "keyspace",
    "read",
    "write",
    "set",
    "sortedset",
    "list",
    "hash",
    "string",
    "bitmap",
    "hyperloglog",
    "geo",
    "stream",
    "pubsub",
    "admin",
    "fast",
    "slow",
    "blocking",
    "dangerous",
    "connection",
    "transaction",
    "scripting",
];

pub fn category(name: &[u8]) -> Option<u64> {
    CATEGORIES.iter().position(|it| it.as_bytes().eq_ignore_ascii_case(name)).map(|at| 1 << at)
}

/// By name. There is always one called [`DEFAULT`].
pub type Users = BTreeMap<String, Arc<User>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct User {
    pub name: String,
    pub is_enabled: bool,
    pub needs_no_password: bool,
    /// SHA-256 hashes, in hex.
    pub passwords: Vec<String>,
    /// What holds for a command that no rule names.
    has_all_commands: bool,
    /// The last that matches decides.
    commands: Vec<(bool, Commands)>,
    keys: Vec<KeyPattern>,
    channels: Vec<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Commands {
    Category(u64),
    /// A command with all its subcommands, or `command|word`.
    Named(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct KeyPattern {
    pattern: Bytes,
    reads: bool,
    writes: bool,
}

impl User {
    /// A user who is off, and may do nothing.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// The default user, who may do anything.
    pub fn unrestricted(password: Option<&[u8]>) -> Self {
        let all = KeyPattern { pattern: b"*"[..].into(), reads: true, writes: true };
        let (channels, keys) = (vec![all.pattern.clone()], vec![all]);
        Self { is_enabled: true, has_all_commands: true, keys, channels, ..Self::new(DEFAULT) }
            .with_password(password)
    }

    /// The same user with only this password, or with none needed.
    pub fn with_password(self, password: Option<&[u8]>) -> Self {
        Self {
            needs_no_password: password.is_none(),
            passwords: password.map(hash).into_iter().collect(),
            ..self
        }
    }

    pub fn accepts(&self, password: &[u8]) -> bool {
        let given = hash(password);
        let matches =
            self.passwords.iter().filter(|it| it.as_bytes().ct_eq(given.as_bytes()).into());
        self.is_enabled && (matches.count() > 0 || self.needs_no_password)
    }

    #[inline]
    pub fn is_unrestricted(&self) -> bool {
        self.has_all_commands
            && self.commands.is_empty()
            && self.has_all_keys()
            && self.has_all_channels()
    }

    /// `name` is `command` or `command|subcommand`.
    pub fn may_run(&self, name: &str, first_argument: &[u8], categories: u64) -> bool {
        let names = |rule: &str| match (name.strip_prefix(rule), rule.strip_prefix(name)) {
            (Some(rest), _) => rest.is_empty() || rest.starts_with('|'),
            (_, Some(rest)) => rest
                .strip_prefix('|')
                .is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(first_argument)),
            _ => false,
        };
        let matches = |(_, commands): &&(bool, Commands)| match commands {
            Commands::Category(bit) => categories & bit != 0,
            Commands::Named(rule) => names(rule),
        };
        self.commands.iter().rfind(matches).map_or(self.has_all_commands, |rule| rule.0)
    }

    pub fn may_use_key(&self, key: &[u8], reads: bool, writes: bool) -> bool {
        self.keys
            .iter()
            .any(|it| it.reads >= reads && it.writes >= writes && glob::matches(&it.pattern, key))
    }

    pub fn may_read_any_key(&self) -> bool {
        self.keys.iter().any(|it| it.reads && *it.pattern == *b"*")
    }

    /// A pattern to subscribe to must be one of the user's own, letter for letter.
    pub fn may_use_channel(&self, channel: &[u8], is_pattern: bool) -> bool {
        let allows =
            |own: &Bytes| if is_pattern { **own == *channel } else { glob::matches(own, channel) };
        self.has_all_channels() || self.channels.iter().any(allows)
    }

    fn has_all_keys(&self) -> bool {
        matches!(&*self.keys, [KeyPattern { pattern, reads: true, writes: true }] if **pattern == *b"*")
    }

    fn has_all_channels(&self) -> bool {
        matches!(&*self.channels, [only] if **only == *b"*")
    }
}

fn hash(password: &[u8]) -> String {
    format!("{:x}", Sha256::digest(password))
}
