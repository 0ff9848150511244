//! Seeded random commands: mostly sensible, sometimes slightly wrong.

use fastrand::Rng;

/// The shapes of commands. A word in lower case is drawn from the pool of that name, `a|b` is a
/// choice, `a,b` is a sequence, and a word that starts with `?` is left out half the time.
pub const SHAPES: &str = "
    GET|GETDEL|STRLEN|INCR|DECR string
    SET string value ?NX|XX ?GET ?KEEPTTL|EX,time|PX,time|EXAT,time|PXAT,time
    SET|SETNX|GETSET|APPEND string value
    SETEX|PSETEX string time value
    GETEX string ?PERSIST|EX,time|PX,time|EXAT,time|PXAT,time
    MGET key ?key ?key
    MSET|MSETNX string value ?string,value
    INCRBY|DECRBY string integer
    INCRBYFLOAT string float
    GETRANGE|SUBSTR string integer integer
    SETRANGE string integer value
    LCS string string ?LEN|IDX ?MINMATCHLEN,integer ?WITHMATCHLEN
    HSET|HMSET hash member value ?member,value ?member,value
    HSETNX hash member value
    HGET|HEXISTS|HSTRLEN hash member
    HMGET|HDEL hash member ?member
    HLEN|HKEYS|HVALS|HGETALL hash
    HINCRBY hash member integer
    HINCRBYFLOAT hash member float
    HRANDFIELD hash ?integer ?WITHVALUES
    HSCAN,hash|SSCAN,set|ZSCAN,zset 0 COUNT 100000|100000|0 ?MATCH,pattern
    LPUSH|RPUSH list member ?member ?member,member
    LPUSH|RPUSH|LPUSHX|RPUSHX list member ?member
    LPOP|RPOP list ?integer
    LLEN list
    LINDEX list integer
    LRANGE|LTRIM list integer integer
    LSET|LREM list integer member
    LINSERT list BEFORE|AFTER member member
    LPOS list member ?RANK,integer ?COUNT,integer ?MAXLEN,integer
    LMOVE list list LEFT|RIGHT LEFT|RIGHT
    RPOPLPUSH list list
    LMPOP 1,list|2,list,list LEFT|RIGHT ?COUNT,integer
    SADD set member ?member ?member,member
    SADD|SREM|SMISMEMBER set member ?member
    SCARD|SMEMBERS set
    SISMEMBER set member
    SPOP|SRANDMEMBER set ?integer
    SMOVE set set member
    SUNION|SINTER|SDIFF set ?set ?set
    SUNIONSTORE|SINTERSTORE|SDIFFSTORE set set ?set
    SINTERCARD 1,set|2,set,set ?LIMIT,integer
    ZADD zset float member ?float,member ?float,member,float,member
    ZADD zset ?NX|XX ?GT|LT ?CH ?INCR float member ?float,member
    ZADD {t}lex 0 member 0 member
    ZINCRBY zset float member
    ZCARD zset
    ZSCORE|ZRANK|ZREVRANK zset member
    ZMSCORE|ZREM zset member ?member
    ZPOPMIN|ZPOPMAX zset ?integer
    ZMPOP 1,zset|2,zset,zset MIN|MAX ?COUNT,integer
    ZRANDMEMBER zset ?integer ?WITHSCORES
    ZRANGE|ZRANGESTORE,zset zset integer,integer|score,score,BYSCORE ?REV ?LIMIT,integer,integer ?WITHSCORES
    ZRANGE|ZRANGESTORE,zset {t}lex lex lex BYLEX ?REV ?LIMIT,integer,integer
    ZREVRANGE zset integer integer ?WITHSCORES
    ZRANGEBYSCORE|ZREVRANGEBYSCORE zset score score ?WITHSCORES ?LIMIT,integer,integer
    ZRANGEBYLEX|ZREVRANGEBYLEX {t}lex lex lex ?LIMIT,integer,integer
    ZCOUNT|ZREMRANGEBYSCORE zset score score
    ZLEXCOUNT|ZREMRANGEBYLEX {t}lex lex lex
    ZREMRANGEBYRANK zset integer integer
    ZUNION|ZINTER|ZUNIONSTORE,zset|ZINTERSTORE,zset 2 zset zset|set ?WEIGHTS,float,float ?AGGREGATE,SUM|AGGREGATE,MIN|AGGREGATE,MAX ?WITHSCORES
    ZDIFF|ZDIFFSTORE,zset 1,zset|2,zset,zset|2,set,zset ?WITHSCORES
    ZINTERCARD 1,zset|2,zset,zset|2,zset,set ?LIMIT,integer
    DEL|UNLINK|EXISTS|TOUCH key ?key
    TYPE|PERSIST|TTL|PTTL|EXPIRETIME|PEXPIRETIME key
    EXPIRE|PEXPIRE|EXPIREAT|PEXPIREAT key time ?NX|XX ?GT|LT
    RENAME|RENAMENX key key
    COPY key key ?DB,0|DB,0|DB,1|DB,-1 ?REPLACE
    KEYS,pattern|DBSIZE|RANDOMKEY
    SCAN 0 COUNT 100000 ?MATCH,pattern ?TYPE,ZSET|TYPE,STRING
    PING|ECHO value
    SELECT|CLUSTER,KEYSLOT|CLUSTER,COUNTKEYSINSLOT|CLUSTER,NOPE|NOPE integer
    MULTI|EXEC|EXEC|DISCARD|WATCH,key|UNWATCH
    ZRANK|ZREVRANK zset member WITHSCORE
    HSCAN hash 0 COUNT 100000 NOVALUES
    SET string value IFEQ value ?GET
    DELIFEQ string value
    HEXPIRE|HPEXPIRE|HEXPIREAT|HPEXPIREAT hash time ?NX|XX|GT|LT FIELDS 1,member|2,member,member
    HPERSIST|HGETDEL hash FIELDS 1,member|2,member,member
    HTTL|HPTTL|HEXPIRETIME|HPEXPIRETIME hash FIELDS 1,member|2,member,member
    HGETEX hash ?PERSIST|EX,time|PXAT,time FIELDS 1,member|2,member,member
    HSETEX hash ?FNX|FXX ?KEEPTTL|EX,time|PXAT,time FIELDS 1,member,value|2,member,value,member,value
    SETBIT string integer 0|1
    GETBIT string integer
    BITCOUNT string ?integer,integer|integer,integer,BIT|integer,integer,BYTE
    BITPOS string 0|1 ?integer|integer,integer|integer,integer,BIT
    BITOP AND|OR|XOR|NOT string string ?string
    BITFIELD|BITFIELD|BITFIELD_RO string ?OVERFLOW,SAT|OVERFLOW,FAIL GET,width,offset|SET,width,offset,integer|INCRBY,width,offset,integer
    PFADD sketch ?member ?member,value
    PFCOUNT|PFMERGE sketch ?sketch|string
    GEOADD place ?NX|XX ?CH degrees degrees member
    GEOHASH|GEOPOS place member ?member
    GEODIST place member member ?km|mi|ft
    GEOSEARCH place FROMMEMBER,member|FROMLONLAT,degrees,degrees BYRADIUS,900,km|BYBOX,3000,500,mi ASC|DESC ?COUNT,integer ?WITHDIST ?WITHHASH
    SORT|SORT_RO list|set|zset ?LIMIT,integer,integer ?DESC ?ALPHA
    SORT list ALPHA STORE list
    XADD stream ?NOMKSTREAM ?MAXLEN,integer|MINID,id id member value
    XADD stream 5-*|7-*|9-* member value ?member,value
    XLEN|XINFO,GROUPS stream
    XRANGE|XREVRANGE stream bound bound ?COUNT,integer
    XDEL stream id ?id
    XTRIM stream MAXLEN,integer|MINID,id
    XSETID stream id
    XREAD ?COUNT,integer STREAMS stream,id|stream,$|stream,+|stream,stream,id,id
    XGROUP CREATE|CREATE|SETID stream group id|$ ?MKSTREAM
    XGROUP CREATECONSUMER|DELCONSUMER stream group member
    XREADGROUP GROUP group member ?COUNT,integer ?NOACK STREAMS stream >|>|id
    XACK stream group id ?id
    XPENDING stream group
    XCLAIM stream group member 0 id ?id ?FORCE ?JUSTID
    XAUTOCLAIM stream group member 0 id ?COUNT,integer ?JUSTID
";

fn pool(name: &str) -> Option<&'static str> {
    Some(match name {
        "string" => "{t}s1 {t}s2",
        "hash" => "{t}h1 {t}h2",
        "list" => "{t}l1 {t}l2",
        "set" => "{t}u1 {t}u2",
        "zset" => "{t}z1 {t}z2",
        "stream" => "{t}x1 {t}x2",
        "sketch" => "{t}p1 {t}p2",
        "place" => "{t}g",
        "group" => "g1 g2",
        "id" => "0 1 1-1 2-0 3-5 5-0 5-1 7-0 7-1 9-0 9-2",
        "bound" => "- + - + 0 1 5 (5-0 7-1 (9",
        "width" => "u1 u4 i4 i8 u8 i16 u63 i64",
        "offset" => "0 1 7 13 #0 #2",
        "degrees" => "0 1.5 13.361389 38.115556 15.087269 37.502669 -10 86 181",
        "key" => "{t}s1 {t}s2 {t}h1 {t}h2 {t}l1 {t}l2 {t}u1 {t}u2 {t}z1 {t}z2 {t}none elsewhere",
        "member" => "a b c d e ab 1 10 ",
        "value" => {
            "a ohmytext mynewtext  \r\n 0 7 -3 1.5 007 9223372036854775807 -9223372036854775808"
        }
        "integer" => "0 0 1 1 2 2 3 5 -1 -1 -2 -3 -5 100 -100",
        "float" => "0 1 1 2 3 -1 1.5 -2.25 .5 1e3 inf -inf +inf",
        "score" => "-inf +inf -inf +inf 0 1 2 3 (0 (1 (3 (inf 1.5 -2.25 ( 1e999",
        "lex" => "- + - + [a (a [b (c [d (e [ ( [1",
        "pattern" => "* a* ?  *1 [a-c] [^a]* *[sz]? \\a *{t}*2 [ [b-a",
        "odd" => {
            " x 0 1 -1 2 -0 +1 01 1.0 nan 1e 9223372036854775807 -9223372036854775808 \
             9223372036854775808 4611686018427387904 NX XX GT COUNT LIMIT WITHSCORES REV KEEPTTL"
        }
        _ => return None,
    })
}

fn draw(rng: &mut Rng, word: &str) -> String {
    match (word, pool(word)) {
        // Distinct, and either long past or far off, so that no reply depends on the moment.
        ("time", _) => match rng.u8(..8) {
            0 => rng.i64(-1..=0),
            1 => i64::MAX / rng.i64(1..=2000),
            2 | 3 => rng.i64(1_000_000..1_000_000_000),
            _ => rng.i64(5_000_000_000_000..6_000_000_000_000),
        }
        .to_string(),
        (_, Some(pool)) => choose(rng, pool, ' ').into(),
        (_, None) => word.into(),
    }
}

fn choose<'a>(rng: &mut Rng, choices: &'a str, separator: char) -> &'a str {
    rng.choice(choices.split(separator).collect::<Vec<_>>()).unwrap()
}

pub fn keys() -> impl Iterator<Item = &'static str> {
    pool("key").unwrap().split(' ').chain(["{t}lex", "{t}x1", "{t}x2", "{t}p1", "{t}p2"])
}

pub fn command(rng: &mut Rng) -> Vec<String> {
    let mut words = Vec::new();
    for part in choose(rng, SHAPES.trim(), '\n').split_whitespace() {
        if !part.starts_with('?') || rng.bool() {
            let chosen = choose(rng, part.trim_start_matches('?'), '|');
            words.extend(chosen.split(',').map(|word| draw(rng, word)));
        }
    }
    let sensible = words.clone();
    let at = rng.usize(1..=words.len());
    match rng.u8(..16) {
        0 => words.truncate(at),
        1 => words.insert(at, draw(rng, "odd")),
        2 | 3 if at < words.len() => words[at] = draw(rng, "odd"),
        4 | 5 if words.get(at).is_some_and(|word| word.starts_with("{t}")) => {
            words[at] = draw(rng, "key");
        }
        6 => words.iter_mut().for_each(|word| word.make_ascii_lowercase()),
        _ => {}
    }
    // What a negative offset gives depends on the encoding.
    if let Some(at) = words.iter().position(|word| word.eq_ignore_ascii_case("LIMIT"))
        && words[0].to_uppercase().contains("RANGE")
        && words.get(at + 1).is_some_and(|offset| offset.starts_with('-'))
    {
        return command(rng);
    }
    if is_unpredictable(&words, &sensible) { sensible } else { words }
}

/// Whether a command that was made wrong has no one right reply.
fn is_unpredictable(words: &[String], sensible: &[String]) -> bool {
    let mentions =
        |texts: &[&str]| sensible.iter().any(|word| texts.iter().any(|text| word.contains(text)));
    let new = words.iter().find(|word| !sensible.iter().any(|old| old.eq_ignore_ascii_case(word)));
    let new = new.map_or("nothing", String::as_str);
    let number = new.parse::<i64>().ok();

    let small = |words: &[String]| {
        words.iter().filter(|word| matches!(word.parse(), Ok(1..1000_i64))).count()
    };
    let expires_soon = mentions(&["EX", "PX"])
        && (matches!(number, Some(1..1000)) || small(words) > small(sensible));
    // Pages and cursors are each server's own.
    let scans_part = mentions(&["SCAN"])
        && (words.len() < sensible.len()
            || words.iter().take(5).ne(sensible.iter().take(5))
            || number.is_some());
    // Ranges of members are undefined unless all scores are equal.
    let mixes_scores = mentions(&["{t}lex"]) && (mentions(&["ZADD"]) || new.starts_with("{t}"));
    // Redis routes by a sloppier reading of a count of keys than it then accepts.
    let sloppy_count =
        mentions(&["MPOP", "INTER", "UNION", "DIFF"]) && ["01", "+1", "1.0", "1e"].contains(&new);
    // Real servers overflow on these indexes, and on scores that are no places.
    let overflows = mentions(&["LSET", "LREM"]) && new.len() > 10
        || mentions(&["GEO"]) && new.starts_with("{t}");
    overflows || expires_soon || scans_part || mixes_scores || sloppy_count
}

/// Whether Redis 8 may answer otherwise than Valkey 9, in more than an error's words.
pub fn differs_in_redis(words: &[String]) -> bool {
    let words: Vec<_> = words.iter().map(|word| word.to_uppercase()).collect();
    match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        // Redis keeps a field's deadline in 46 bits, and `+` finds an entry before a deleted one.
        [name, rest @ ..]
            if name.starts_with('H')
                && name.contains("EX")
                && rest.iter().any(|it| it.len() > 9) =>
        {
            true
        }
        [name, rest @ ..]
            if name.starts_with('H')
                && rest.len() > 3
                && !name.starts_with("HS")
                && !rest.contains(&"FIELDS") =>
        {
            true
        }
        [name, _, _, "NX" | "XX" | "GT" | "LT", "NX" | "XX" | "GT" | "LT", ..]
            if name.starts_with('H') =>
        {
            true
        }
        ["HSETEX", rest @ ..] => !rest.contains(&"FIELDS"),
        ["BITCOUNT", _, _] | ["XREAD", .., "+"] | ["XINFO", ..] => true,
        ["DELIFEQ", ..] | ["SET", _, _, "IFEQ", ..] => true,
        ["SCAN", .., "TYPE", name] => !matches!(*name, "ZSET" | "STRING"),
        ["GETEX", _, _, time, ..] => !matches!(time.parse(), Ok(1..10_000_000_000_000_i64)),
        _ => false,
    }
}
