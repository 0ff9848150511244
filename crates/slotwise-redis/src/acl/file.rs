//! Redis's ACL file: a line for each user.

use std::sync::Arc;

use super::{DEFAULT, IsCommand, User, Users};

/// The users of a file. It gets `default` unless it has a line for that user.
pub fn parse(text: &[u8], default: &Arc<User>, is_command: IsCommand) -> Result<Users, String> {
    let (text, mut users) =
        (text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text), Users::new());
    for (number, line) in (1..).zip(text.split(|&byte| byte == b'\n')) {
        let words = Vec::from_iter(line.split(u8::is_ascii_whitespace).filter(|it| !it.is_empty()));
        let user = match &words[..] {
            [] | [[b'#', ..], ..] => continue,
            [b"user", name, rules @ ..] => User::check_name(name)
                .and_then(|name| User::new(name).with_rules(rules, is_command)),
            _ => Err("it should start with `user` and a name".into()),
        };
        let user = user.map_err(|problem| format!("line {number}: {problem}"))?;
        if users.insert(user.name.clone(), Arc::new(user)).is_some() {
            return Err(format!("line {number}: an earlier line has the same user"));
        }
    }
    users.entry(DEFAULT.into()).or_insert_with(|| default.clone());
    Ok(users)
}

pub fn to_text(users: &Users) -> Vec<u8> {
    users.values().flat_map(|user| user.line().into_iter().chain([b'\n'])).collect()
}

impl User {
    pub fn check_name(name: &[u8]) -> Result<&str, String> {
        let is_plain = |name: &&str| {
            !name.is_empty() && !name.contains(|it: char| it.is_whitespace() || it.is_control())
        };
        str::from_utf8(name)
            .ok()
            .filter(is_plain)
            .ok_or_else(|| "Usernames can't contain spaces or null characters".into())
    }
}
