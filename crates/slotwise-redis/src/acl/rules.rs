//! The words of `ACL SETUSER`: reading them into a user, and writing a user as them.

use super::{CATEGORIES, Commands, KeyPattern, User, category, hash};
use crate::limits;

/// Whether there is a command or subcommand of this name, and if so whether it has subcommands.
pub type IsCommand = fn(&str) -> Option<bool>;

const SYNTAX: &str = "Syntax error";
const UNKNOWN: &str = "Unknown command or category name in ACL";
const BAD_HASH: &str = "The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters";
const NO_SUCH_PASSWORD: &str = "The password you are trying to remove from the user does not exist";

impl User {
    /// Applies rules in order. The error names the one that failed, unless that may hold a secret.
    pub fn with_rules(mut self, rules: &[&[u8]], is_command: IsCommand) -> Result<Self, String> {
        for (number, rule) in (1..).zip(rules) {
            self.apply(rule, is_command).map_err(|problem| {
                let shown = match rule {
                    [b'+' | b'-' | b'~' | b'%' | b'&', ..] => rule
                        .iter()
                        .take(128)
                        .take_while(|it| !it.is_ascii_whitespace())
                        .flat_map(|it| it.escape_ascii())
                        .map(char::from)
                        .collect(),
                    _ => format!("number {number}"),
                };
                format!("modifier '{shown}': {problem}")
            })?;
        }
        Ok(self)
    }

    fn apply(&mut self, rule: &[u8], is_command: IsCommand) -> Result<(), &'static str> {
        match &*rule.to_ascii_lowercase() {
            b"on" => self.is_enabled = true,
            b"off" => self.is_enabled = false,
            b"nopass" => (self.needs_no_password, self.passwords) = (true, vec![]),
            b"resetpass" => (self.needs_no_password, self.passwords) = (false, vec![]),
            b"allkeys" | b"~*" => self.keys = Self::unrestricted(None).keys,
            b"resetkeys" => self.keys.clear(),
            b"allchannels" | b"&*" => self.channels = Self::unrestricted(None).channels,
            b"resetchannels" => self.channels.clear(),
            b"allcommands" | b"+@all" => (self.has_all_commands, self.commands) = (true, vec![]),
            b"nocommands" | b"-@all" => (self.has_all_commands, self.commands) = (false, vec![]),
            b"reset" => *self = Self::new(&self.name),
            // Every payload is checked, there are no selectors, and there is one database.
            b""
            | b"sanitize-payload"
            | b"skip-sanitize-payload"
            | b"clearselectors"
            | b"alldbs" => {}
            [b'>', ..] => self.add_password(hash(&rule[1..])),
            [b'#', ..] => self.add_password(given_hash(&rule[1..])?),
            [b'<', ..] => self.remove_password(&hash(&rule[1..]))?,
            [b'!', ..] => self.remove_password(&given_hash(&rule[1..])?)?,
            [b'~' | b'%', ..] => self.add_keys(rule)?,
            [b'&', ..] => self.add_channels(&rule[1..])?,
            [sign @ (b'+' | b'-'), name @ ..] => {
                self.add_commands(*sign == b'+', name, is_command)?
            }
            [b'(', ..] => {
                return Err("slotwise has no selectors: make a user for each set of rules");
            }
            _ => return Err(SYNTAX),
        }
        Ok(())
    }

    fn add_password(&mut self, hash: String) {
        self.needs_no_password = false;
        if !self.passwords.contains(&hash) {
            self.passwords.push(hash);
        }
    }

    fn remove_password(&mut self, hash: &str) -> Result<(), &'static str> {
        let at = self.passwords.iter().position(|it| it == hash).ok_or(NO_SUCH_PASSWORD)?;
        self.passwords.remove(at);
        Ok(())
    }

    fn add_keys(&mut self, rule: &[u8]) -> Result<(), &'static str> {
        if self.has_all_keys() {
            return Err(
                "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not \
                        have any effect. Try 'resetkeys' to start with an empty list of patterns",
            );
        }
        let tilde = rule.iter().position(|&byte| byte == b'~').ok_or(SYNTAX)?;
        let rights = if tilde == 0 { b"rw".to_vec() } else { rule[1..tilde].to_ascii_lowercase() };
        if rights.is_empty() || rights.iter().any(|right| !b"rw".contains(right)) {
            return Err(SYNTAX);
        }
        let (pattern, reads, writes) =
            (pattern(&rule[tilde + 1..])?, rights.contains(&b'r'), rights.contains(&b'w'));
        match self.keys.iter_mut().find(|known| *known.pattern == *pattern) {
            Some(known) => {
                (known.reads, known.writes) = (known.reads | reads, known.writes | writes)
            }
            None => self.keys.push(KeyPattern { pattern: pattern.into(), reads, writes }),
        }
        if self.keys.iter().any(|it| *it.pattern == *b"*" && it.reads && it.writes) {
            self.keys = Self::unrestricted(None).keys;
        }
        Ok(())
    }

    fn add_channels(&mut self, channels: &[u8]) -> Result<(), &'static str> {
        if self.has_all_channels() {
            return Err(
                "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does not \
                        have any effect. Try 'resetchannels' to start with an empty list of channels",
            );
        }
        let channels = pattern(channels)?.into();
        if !self.channels.contains(&channels) {
            self.channels.push(channels);
        }
        Ok(())
    }

    fn add_commands(
        &mut self,
        allows: bool,
        name: &[u8],
        is_command: IsCommand,
    ) -> Result<(), &'static str> {
        let commands = match name {
            [b'@', name @ ..] => Commands::Category(category(name).ok_or(UNKNOWN)?),
            _ => {
                let name = str::from_utf8(pattern(name)?).map_err(|_| UNKNOWN)?;
                // A first argument can be allowed as if it were a subcommand.
                let is_argument = |(command, word): (&str, &str)| {
                    allows
                        && !word.is_empty()
                        && !word.contains('|')
                        && is_command(command) == Some(false)
                };
                if is_command(name).is_none() && !name.split_once('|').is_some_and(is_argument) {
                    return Err(UNKNOWN);
                }
                self.commands.retain(|(_, it)| !matches!(it, Commands::Named(it) if it.split('|').next() == Some(name)));
                Commands::Named(name.into())
            }
        };
        self.commands.retain(|(_, known)| *known != commands);
        self.commands.push((allows, commands));
        Ok(())
    }

    pub fn flags(&self) -> Vec<&'static str> {
        [if self.is_enabled { "on" } else { "off" }]
            .into_iter()
            .chain(self.needs_no_password.then_some("nopass"))
            .collect()
    }

    pub fn command_rules(&self) -> Vec<u8> {
        let sign = |allows| if allows { '+' } else { '-' };
        let rules = self.commands.iter().map(|(allows, commands)| match commands {
            Commands::Category(bit) => {
                format!(" {}@{}", sign(*allows), CATEGORIES[bit.ilog2() as usize])
            }
            Commands::Named(name) => format!(" {}{name}", sign(*allows)),
        });
        format!("{}@all{}", sign(self.has_all_commands), String::from_iter(rules)).into()
    }

    pub fn key_rules(&self) -> Vec<u8> {
        let rule = |it: &KeyPattern| match (it.reads, it.writes) {
            (true, true) => [b"~", &*it.pattern].concat(),
            (true, false) => [b"%R~", &*it.pattern].concat(),
            (false, _) => [b"%W~", &*it.pattern].concat(),
        };
        Vec::from_iter(self.keys.iter().map(rule)).join(&b' ')
    }

    pub fn channel_rules(&self) -> Vec<u8> {
        Vec::from_iter(self.channels.iter().map(|it| [b"&", &**it].concat())).join(&b' ')
    }

    /// Its line in a file.
    pub fn line(&self) -> Vec<u8> {
        let mut parts = vec![format!("user {} {}", self.name, self.flags().join(" ")).into_bytes()];
        parts.extend(self.passwords.iter().map(|hash| format!("#{hash}").into_bytes()));
        let reset = if self.has_all_channels() { "" } else { "resetchannels" };
        parts.extend([self.key_rules(), reset.into(), self.channel_rules(), self.command_rules()]);
        parts.retain(|part| !part.is_empty());
        parts.join(&b' ')
    }
}

fn given_hash(word: &[u8]) -> Result<String, &'static str> {
    let is_hash =
        word.len() == 64 && word.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    is_hash.then(|| word.escape_ascii().to_string()).ok_or(BAD_HASH)
}

/// A pattern must stay one word of one line.
fn pattern(word: &[u8]) -> Result<&[u8], &'static str> {
    match word {
        _ if word.len() > limits::PATTERN_BYTES => Err("The pattern is too long"),
        _ if word.iter().any(|&byte| byte == 0 || byte.is_ascii_whitespace()) => Err(SYNTAX),
        _ => Ok(word),
    }
}
