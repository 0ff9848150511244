//! The `#!lua` line of a script or a library.

use crate::db::{Result, quote, refusal};

/// What a script or a function declares.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Flags(u8);

impl Flags {
    const NAMES: [&str; 5] =
        ["no-writes", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"];
    pub const NO_WRITES: u8 = 1;
    pub const ALLOW_OOM: u8 = 1 << 1;
    pub const NO_CLUSTER: u8 = 1 << 3;
    pub const ALLOW_CROSS_SLOT: u8 = 1 << 4;
    /// A script with no `#!` line, which is checked command by command.
    pub const UNDECLARED: u8 = 1 << 5;

    pub fn has(self, any: u8) -> bool {
        self.0 & any != 0
    }

    pub fn with(self, name: &[u8]) -> Option<Self> {
        Self::NAMES.iter().position(|it| it.as_bytes() == name).map(|at| Self(self.0 | 1 << at))
    }

    pub fn names(self) -> Vec<&'static str> {
        Self::NAMES
            .into_iter()
            .enumerate()
            .filter(|(at, _)| self.has(1 << at))
            .map(|(_, name)| name)
            .collect()
    }
}

struct Header<'a> {
    engine: &'a [u8],
    options: Vec<&'a [u8]>,
}

/// The first line of a text that starts with `#!`, unless that is its only line.
fn header(text: &[u8]) -> Option<Header<'_>> {
    let line = &text[2..text.iter().position(|&byte| byte == b'\n')?];
    let mut words = line.split(u8::is_ascii_whitespace);
    Some(Header { engine: words.next()?, options: words.filter(|word| !word.is_empty()).collect() })
}

/// The text without its `#!` line. The line break stays, so that errors name the right lines.
pub fn code(text: &[u8]) -> &[u8] {
    let end = text.starts_with(b"#!").then(|| text.iter().position(|&byte| byte == b'\n'));
    &text[end.flatten().unwrap_or(0)..]
}

pub fn script_flags(text: &[u8]) -> Result<Flags> {
    if !text.starts_with(b"#!") {
        return Ok(Flags(Flags::UNDECLARED));
    }
    let Header { engine, options } =
        header(text).ok_or_else(|| refusal!("Invalid script shebang"))?;
    let mut flags = Flags::default();
    for option in options {
        let names = option
            .strip_prefix(b"flags=")
            .ok_or_else(|| refusal!("Unknown lua shebang option: {}", quote(option)))?;
        for name in names.split(|&byte| byte == b',').filter(|_| !names.is_empty()) {
            flags = flags
                .with(name)
                .ok_or_else(|| refusal!("Unexpected flag in script shebang: {}", quote(name)))?;
        }
    }
    if !engine.eq_ignore_ascii_case(b"lua") {
        return Err(refusal!("Could not find scripting engine '{}'", quote(engine)));
    }
    Ok(flags)
}

pub fn library_name(text: &[u8]) -> Result<String> {
    if !text.starts_with(b"#!") {
        return Err(refusal!("Missing library metadata"));
    }
    let Header { engine, options } =
        header(text).ok_or_else(|| refusal!("Invalid library metadata"))?;
    let mut name = None;
    for option in options {
        let given =
            option.split_at_checked(5).filter(|(key, _)| key.eq_ignore_ascii_case(b"name="));
        let (_, given) =
            given.ok_or_else(|| refusal!("Invalid metadata value given: {}", quote(option)))?;
        if name
            .replace(
                given.strip_prefix(b"\"").and_then(|it| it.strip_suffix(b"\"")).unwrap_or(given),
            )
            .is_some()
        {
            return Err(refusal!("Invalid metadata value, name argument was given multiple times"));
        }
    }
    let name = name.ok_or_else(|| refusal!("Library name was not given"))?;
    let name = valid_name(name).ok_or_else(|| refusal!("Library {NAME_RULE}"))?;
    if !engine.eq_ignore_ascii_case(b"lua") {
        return Err(refusal!("Engine '{}' not found", quote(engine)));
    }
    Ok(name)
}

pub const NAME_RULE: &str = "names can only contain letters, numbers, or underscores(_) and must be at least one character long";

pub fn valid_name(name: &[u8]) -> Option<String> {
    let is_valid =
        !name.is_empty() && name.iter().all(|&byte| byte == b'_' || byte.is_ascii_alphanumeric());
    is_valid.then(|| String::from_utf8_lossy(name).into())
}
