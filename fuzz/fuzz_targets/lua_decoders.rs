//! Any bytes are refused by `cjson`, `cmsgpack` and `struct`, or give what can be encoded again.

#![no_main]

const SCRIPT: &str = "
    local worked, value = pcall(cjson.decode, ARGV[1])
    if worked then worked, value = pcall(cjson.encode, value) end
    if worked then cjson.decode(value) end
    worked, value = pcall(cmsgpack.unpack, ARGV[1])
    -- As in Redis, a table that is nested too deep packs as nil, which cannot be a key.
    if worked then pcall(cmsgpack.unpack, cmsgpack.pack(value)) end
    pcall(struct.unpack, ARGV[2], ARGV[1])
    pcall(struct.pack, ARGV[2], 1, ARGV[1], -2.5)";

libfuzzer_sys::fuzz_target!(|input: (&[u8], &[u8])| {
    slotwise_redis::raw::run_script(SCRIPT, &[input.1, input.0]).unwrap();
});
