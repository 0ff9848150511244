//! Where a value ends. A file gives no overall length, so each layout has to be walked.

use std::io::Read;

use slotwise_core::Result;

use super::{decode::NAN_SCORE, types::*, window::Window};

const STREAM_ID: u64 = 16;
const TIMESTAMP: u64 = 8;

/// Steps over one value. Returns false, having read nothing, if its layout is not known.
pub fn skip_value<R: Read>(rdb_type: u8, is_valkey: bool, input: &mut Window<R>) -> Result<bool> {
    match rdb_type {
        STRING | HASH_ZIPMAP..=HASH_ZIPLIST | HASH_LISTPACK | ZSET_LISTPACK | SET_LISTPACK => {
            input.skip_string()
        }
        LIST | SET | LIST_QUICKLIST => input.repeat(Window::skip_string),
        HASH => input.repeat(skip_two_strings),
        ZSET => input.repeat(|input| {
            input.skip_string()?;
            input.skip(8)
        }),
        ZSET_TEXT => input.repeat(|input| {
            input.skip_string()?;
            let len = input.byte()?;
            input.skip(if len < NAN_SCORE { len.into() } else { 0 })
        }),
        LIST_QUICKLIST_2 => input.repeat(|input| {
            input.length()?;
            input.skip_string()
        }),
        STREAM_1 | STREAM_2 | STREAM_3 => skip_stream(rdb_type, input),
        STREAM_4 | STREAM_5 if !is_valkey => skip_stream(rdb_type, input),
        // From here on, the two servers give the numbers different meanings.
        VALKEY_TIMED_HASH if is_valkey => input.repeat(|input| {
            skip_two_strings(input)?;
            input.skip(TIMESTAMP)
        }),
        TIMED_HASH if !is_valkey => input.skip(TIMESTAMP).and_then(|()| {
            input.repeat(|input| {
                input.length()?;
                skip_two_strings(input)
            })
        }),
        TIMED_LISTPACK if !is_valkey => input.skip(TIMESTAMP).and_then(|()| input.skip_string()),
        MODULE => skip_module_data(input),
        _ => return Ok(false),
    }
    .map(|()| true)
}

pub fn skip_two_strings<R: Read>(input: &mut Window<R>) -> Result<()> {
    input.skip_string()?;
    input.skip_string()
}

fn skip_stream<R: Read>(rdb_type: u8, input: &mut Window<R>) -> Result<()> {
    input.repeat(skip_two_strings)?;
    // The length and last id. Then, from Redis 7.0: the first id, the last deleted id, and how
    // many entries were ever added.
    input.skip_lengths(if rdb_type == STREAM_1 { 3 } else { 8 })?;
    input.repeat(|group| {
        group.skip_string()?;
        // The last delivered id. Then, from Redis 7.0, how many entries the group has read.
        group.skip_lengths(if rdb_type == STREAM_1 { 2 } else { 3 })?;
        group.repeat(|pending| {
            pending.skip(STREAM_ID + TIMESTAMP)?;
            pending.skip_lengths(1)
        })?;
        group.repeat(|consumer| {
            consumer.skip_string()?;
            // When it was last seen. Then, from Redis 7.2, when it was last active.
            consumer.skip(if rdb_type >= STREAM_3 { 2 * TIMESTAMP } else { TIMESTAMP })?;
            consumer.repeat(|pending| pending.skip(STREAM_ID))
        })?;
        // The entries that were given back.
        if rdb_type >= STREAM_5 { group.repeat(|id| id.skip(STREAM_ID)) } else { Ok(()) }
    })?;
    if rdb_type < STREAM_4 {
        return Ok(());
    }
    // What each producer has added lately, between two settings and two counts.
    input.skip_lengths(2)?;
    input.repeat(|producer| {
        producer.skip_string()?;
        producer.repeat(|entry| entry.skip_string().and_then(|()| entry.skip_lengths(2)))
    })?;
    input.skip_lengths(2)
}

/// A module's id, then its fields, each behind a tag.
pub fn skip_module_data<R: Read>(input: &mut Window<R>) -> Result<()> {
    input.length()?;
    loop {
        match input.length()? {
            0 => return Ok(()),
            1 | 2 => input.skip_lengths(1)?,
            3 => input.skip(4)?,
            4 => input.skip(8)?,
            5 => input.skip_string()?,
            tag => return Err(input.corrupt(format_args!("no module field has the tag {tag}"))),
        }
    }
}
