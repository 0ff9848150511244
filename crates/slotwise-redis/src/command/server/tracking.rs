//! `CLIENT TRACKING`, and the subcommands that go with it.

use super::{Context, Refusal, Result, quote, refusal};
use crate::command::args::{self, Args, Keyword, Options};
use crate::host::{Session, TrackingMode as Mode, TrackingOptions};
use crate::limits;
use crate::resp::Reply;

/// Each change is compared with every prefix.
const MOST_PREFIXES: usize = 1024;

pub fn tracking(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let (mut options, mut new, mut prefixes) =
        (Options(&args[3..]), TrackingOptions::default(), Vec::new());
    let [mut broadcasts, mut opts_in, mut opts_out] = [false; 3];
    while let Some(option) = options.keyword() {
        match (option.as_str(), options.0.len()) {
            ("redirect", 1..) if new.redirect.is_some() => {
                return Err(refusal!("A client can only redirect to a single other client"));
            }
            ("redirect", 1..) => {
                let id = usize::try_from(args::integer(options.value()?)?).ok();
                let id = id.filter(|&id| id == cx.session.id || cx.host.clients.get(id).is_some());
                new.redirect = Some(id.ok_or_else(|| {
                    refusal!("The client ID you want redirect to does not exist")
                })?);
            }
            ("prefix", 1..) => prefixes.push(options.value()?),
            ("bcast", _) => broadcasts = true,
            ("optin", _) => opts_in = true,
            ("optout", _) => opts_out = true,
            ("noloop", _) => new.skips_own = true,
            _ => return Err(Refusal::SYNTAX),
        }
    }
    out.ok();
    match Keyword::new(args[2]).as_str() {
        "on" => {}
        "off" => {
            cx.host.tracking.stop(cx.session);
            return Ok(());
        }
        _ => return Err(Refusal::SYNTAX),
    }
    let old = cx.session.tracking.as_ref().map(|it| it.mode);
    let switch = |what| {
        Err(refusal!(
            "You can't switch {what} before disabling tracking for this client, and then re-enabling it with a different mode."
        ))
    };
    new.mode = match (broadcasts, opts_in, opts_out) {
        (false, ..) if !prefixes.is_empty() => {
            return Err(refusal!("PREFIX option requires BCAST mode to be enabled"));
        }
        _ if old.is_some_and(|old| (old == Mode::Broadcast) != broadcasts) => {
            return switch("BCAST mode on/off");
        }
        (true, false, false) => Mode::Broadcast,
        (true, ..) => return Err(refusal!("OPTIN and OPTOUT are not compatible with BCAST")),
        (_, true, true) => {
            return Err(refusal!("You can't specify both OPTIN mode and OPTOUT mode"));
        }
        (_, true, _) if old != Some(Mode::OptOut) => Mode::OptIn,
        (_, _, true) if old != Some(Mode::OptIn) => Mode::OptOut,
        (_, false, false) => Mode::Reads,
        _ => return switch("OPTIN/OPTOUT mode"),
    };
    new.prefixes = cx.session.tracking.as_ref().map(|it| it.prefixes.clone()).unwrap_or_default();
    check_prefixes(&new, &prefixes)?;
    if broadcasts && prefixes.is_empty() {
        prefixes.push(b"");
    }
    new.prefixes.extend(args::owned(&prefixes));
    cx.host.tracking.start(cx.session, new);
    cx.host.observe(true);
    Ok(())
}

fn check_prefixes(old: &TrackingOptions, prefixes: Args) -> Result {
    if old.prefixes.len() + prefixes.len() > MOST_PREFIXES
        || prefixes.iter().any(|it| it.len() > limits::PATTERN_BYTES)
    {
        return Err(refusal!(
            "a client may track {MOST_PREFIXES} prefixes, of up to {} bytes",
            limits::PATTERN_BYTES
        ));
    }
    for (at, prefix) in prefixes.iter().enumerate() {
        let existing = old.prefixes.iter().map(|it| ("an existing", &**it));
        let mut others =
            existing.chain(prefixes[at + 1..].iter().map(|&it| ("another provided", it)));
        if let Some((kind, other)) =
            others.find(|(_, it)| it.starts_with(prefix) || prefix.starts_with(it))
        {
            let (prefix, other) = (quote(prefix), quote(other));
            return Err(refusal!(
                "Prefix '{prefix}' overlaps with {kind} prefix '{other}'. Prefixes for a single client must not overlap."
            ));
        }
    }
    Ok(())
}

pub fn caching(cx: &mut Context, args: Args, out: &mut Reply) -> Result {
    let options = cx.session.tracking.as_mut().ok_or_else(|| {
        refusal!("CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled")
    })?;
    match (Keyword::new(args[2]).as_str(), options.mode) {
        ("yes", Mode::OptIn) | ("no", Mode::OptOut) => options.is_excepted = true,
        ("yes", _) => {
            return Err(refusal!(
                "CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode."
            ));
        }
        ("no", _) => {
            return Err(refusal!(
                "CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode."
            ));
        }
        _ => return Err(Refusal::SYNTAX),
    }
    out.ok();
    Ok(())
}

/// -1 with no tracking, and 0 with no redirect.
pub fn redirect(session: &Session) -> i64 {
    session.tracking.as_ref().map_or(-1, |it| it.redirect.unwrap_or(0) as i64)
}

pub fn getredir(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    out.integer(redirect(cx.session));
    Ok(())
}

pub fn info(cx: &mut Context, _: Args, out: &mut Reply) -> Result {
    let (off, is_on) = (TrackingOptions::default(), cx.session.tracking.is_some());
    let options = cx.session.tracking.as_deref().unwrap_or(&off);
    let flags = [
        (if is_on { "on" } else { "off" }, true),
        ("bcast", options.mode == Mode::Broadcast),
        ("optin", options.mode == Mode::OptIn),
        ("caching-yes", options.mode == Mode::OptIn && options.is_excepted),
        ("optout", options.mode == Mode::OptOut),
        ("caching-no", options.mode == Mode::OptOut && options.is_excepted),
        ("noloop", options.skips_own),
        ("broken_redirect", options.is_redirect_broken),
    ];
    out.map(3);
    out.field("flags").set(flags.iter().filter(|it| it.1).count());
    flags.iter().filter(|it| it.1).for_each(|it| out.bulk(it.0));
    out.field("redirect").integer(redirect(cx.session));
    out.field("prefixes").bulks(&options.prefixes);
    Ok(())
}
