//! The globals that scripts see: Redis's, read-only, and with no way to files, processes or bytecode.

/// Takes the table of native functions, and returns the environment and three ways to run code in it.
pub const SOURCE: &str = r##"
local native = ...
local error, pairs, pcall, rawset, select, setfenv, setmetatable, tonumber, tostring, type, unpack, xpcall =
    error, pairs, pcall, rawset, select, setfenv, setmetatable, tonumber, tostring, type, unpack, xpcall
local concat, insert, loadstring, rawget, resume = table.concat, table.insert, loadstring, rawget, coroutine.resume
local check_limits, message = native.check_limits, native.message

local READ_ONLY = "Attempt to modify a readonly table"
-- Matching recurses in C, once for each part of a pattern.
local PATTERN_BYTES = 16384

-- A script gets an empty stand-in for each shared table.
local frozen = {}
local function refuse_write() error(READ_ONLY, 2) end
local no_metatable = setmetatable({}, { __newindex = refuse_write, __metatable = false })
frozen[no_metatable] = {}
local function freeze(contents)
    local metatable = { __index = contents, __newindex = refuse_write, __metatable = no_metatable }
    local view = setmetatable({}, metatable)
    frozen[view] = contents
    return view, metatable
end
local function guard_write(write)
    return function(target, ...)
        if frozen[target] then error(READ_ONLY, 0) end
        return write(target, ...)
    end
end
local function strict(contents)
    return setmetatable(contents, { __index = function(_, name)
        error("Script attempted to access nonexistent global variable '" .. tostring(name) .. "'", 2)
    end })
end

local function refuse(text) error({ err = "ERR " .. text }) end

-- What a script sees of an error. The error that stops a script is raised again.
local function caught(problem)
    check_limits()
    if type(problem) == "string" then return (problem:gsub("^sandbox:%d+: ", "")) end
    if type(problem) ~= "userdata" then return problem end
    local text, is_reply = message(problem)
    return is_reply and { err = text } or text or problem
end
local function settle(worked, ...)
    if worked then return worked, ... end
    return worked, caught((...))
end
-- Lua 5.1's own pcall makes no room for many results, which aborts a debug build. So they come as one.
local function pack(...) return { n = select("#", ...), ... } end
local function packed(run, ...) return pack(run(...)) end

local redis = {
    LOG_DEBUG = 0, LOG_VERBOSE = 1, LOG_NOTICE = 2, LOG_WARNING = 3,
    REDIS_VERSION = "7.2.4", REDIS_VERSION_NUM = 0x070204,
    SERVER_NAME = "valkey", VALKEY_VERSION = "9.1.0", VALKEY_VERSION_NUM = 0x090100,
}
function redis.log(level, ...)
    if select("#", ...) == 0 then refuse("server.log() requires two arguments or more.") end
    level = tonumber(level) or refuse("First argument must be a number (log level).")
    if level < 0 or level > 3 then refuse("Invalid log level.") end
    local words = {}
    for at = 1, select("#", ...) do words[at] = tostring((select(at, ...))) end
    if level >= 2 then native.log(concat(words, " ")) end
end

-- While a library loads, it has only those and this.
local registered
local registrar = {}
for name, value in pairs(redis) do registrar[name] = value end
local KINDS = { function_name = "string", description = "string", callback = "function", flags = "table" }
local EXPECTED = { string = "a string", ["function"] = "a function", table = "a table representing function flags" }
function registrar.register_function(...)
    local function wrong(text) refuse((text:gsub("@", "server.register_function"))) end
    if not registered then wrong("@ can only be called on FUNCTION LOAD command") end
    local count, first, second = select("#", ...), ...
    local entry = {}
    if count == 2 then
        if type(first) ~= "string" and type(first) ~= "number" then wrong("first argument to @ must be a string") end
        if type(second) ~= "function" then wrong("second argument to @ must be a function") end
        entry = { function_name = first, callback = second }
    elseif count ~= 1 then
        wrong("wrong number of arguments to @")
    elseif type(first) ~= "table" then
        wrong("calling @ with a single argument is only applicable to Lua table (representing named arguments).")
    else
        for name, value in pairs(first) do
            if type(name) ~= "string" and type(name) ~= "number" then wrong("named argument key given to @ is not a string") end
            name = tostring(name):lower()
            local kind = KINDS[name] or wrong("unknown argument given to @")
            if type(value) ~= kind then
                wrong(name .. " argument " .. (name == "flags" and "" or "given ") .. "to @ must be " .. EXPECTED[kind])
            end
            entry[name] = value
        end
        if not entry.function_name then wrong("@ must get a function name argument") end
        if not entry.callback then wrong("@ must get a callback argument") end
    end
    insert(registered, entry)
end
registrar = freeze(strict(registrar))
local while_loading = strict({ redis = registrar, server = registrar })

redis.REPL_NONE, redis.REPL_AOF, redis.REPL_SLAVE, redis.REPL_REPLICA, redis.REPL_ALL = 0, 1, 2, 2, 3
-- These are native, so that a tail call keeps the line of the script for an error.
redis.call, redis.pcall = native.call, native.pcall
function redis.acl_check_cmd(...)
    local may, problem = native.may_run(...)
    if problem then error({ err = problem }) end
    return may
end
local function is_one_string(...) return select("#", ...) == 1 and type((...)) == "string" end
function redis.status_reply(...)
    return is_one_string(...) and { ok = ... } or { err = "ERR wrong number or type of arguments" }
end
function redis.error_reply(...)
    if not is_one_string(...) then return { err = "ERR wrong number or type of arguments" } end
    local text = (...):gsub("^%-", ""):gsub("[\r\n]+$", "")
    return { err = text:find(" ") and text or "ERR " .. text }
end
function redis.sha1hex(...)
    if select("#", ...) ~= 1 then refuse("wrong number of arguments") end
    return native.sha1hex(...)
end
function redis.setresp(...)
    if select("#", ...) ~= 1 then refuse("server.setresp() requires one argument.") end
    local version = tonumber((...))
    if version ~= 2 and version ~= 3 then refuse("RESP version must be 2 or 3.") end
    native.set_resp3(version == 3)
end
function redis.set_repl(...)
    if select("#", ...) ~= 1 then refuse("server.set_repl() requires one argument.") end
    if ... ~= 3 then refuse("Invalid replication flags. Only REPL_ALL is supported: every write reaches the replicas and the log.") end
end
function redis.replicate_commands() return true end
function redis.breakpoint() return false end
function redis.debug() end

local globals = {}
for name in ("_VERSION assert error gcinfo getmetatable ipairs rawequal select tonumber tostring type"):gmatch("%S+") do
    globals[name] = _G[name]
end
local environment, lookup = freeze(strict(globals))
globals._G, globals.rawset, globals.setmetatable = environment, guard_write(rawset), guard_write(setmetatable)
function globals.next(target, key) return next(frozen[target] or target, key) end
function globals.rawget(target, key) return rawget(frozen[target] or target, key) end
function globals.pairs(target)
    if frozen[target] then return globals.next, target, nil end
    return pairs(target)
end
function globals.pcall(...)
    local worked, results = pcall(packed, ...)
    if worked then return true, unpack(results, 1, results.n) end
    local problem = caught(results)
    return false, type(problem) == "table" and type(rawget(problem, "err")) == "string" and problem.err or problem
end
function globals.xpcall(run, handler)
    -- A handler that is entered from the hook could not be interrupted.
    local worked, results = xpcall(function() return packed(run) end, function(problem)
        if pcall(check_limits) then return handler(caught(problem)) end
    end)
    if worked then return true, unpack(results, 1, results.n) end
    return settle(false, results)
end
function globals.unpack(list, first, last)
    -- Lua 5.1 overflows on a wide range.
    if first or last then
        local from, to = tonumber(first) or 1, tonumber(last) or #list
        if from > to then return end
        if not (to - from < 8000 and from >= -2 ^ 31 and to < 2 ^ 31) then error("too many results to unpack", 2) end
    end
    return unpack(list, first, last)
end
function globals.loadstring(text, name)
    if type(text) == "string" and text:byte() == 27 then return nil, "binary chunks are not allowed" end
    local chunk, problem = loadstring(text, name)
    if not chunk then return nil, problem end
    return setfenv(chunk, environment)
end
function globals.load(read, name)
    local pieces = {}
    for piece in read do
        if piece == "" then break end
        insert(pieces, piece)
    end
    return globals.loadstring(concat(pieces), name or "=(load)")
end
function globals.collectgarbage(order, size)
    -- The other orders would outlast the script.
    if order == nil or order == "collect" or order == "count" or order == "step" then return collectgarbage(order, size) end
    return 0
end

for name in ("find gfind gmatch gsub match"):gmatch("%S+") do
    local search = string[name]
    string[name] = function(text, pattern, third, fourth)
        if type(pattern) == "string" and #pattern > PATTERN_BYTES and not (name == "find" and fourth) then
            error("pattern too complex", 2)
        end
        return search(text, pattern, third, fourth)
    end
end
table.insert = guard_write(insert)
function coroutine.resume(...) return settle(resume(...)) end
math.random, math.randomseed = native.random, native.randomseed
local modules = {
    bit = native.bit, cjson = native.cjson, cmsgpack = native.cmsgpack, struct = native.struct,
    coroutine = coroutine, math = math, os = { clock = os.clock }, redis = redis, string = string, table = table,
}
for name, module in pairs(modules) do globals[name] = freeze(module) end
globals.server = globals.redis
getmetatable("").__metatable = freeze({ __index = globals.string })

local function on_error(problem)
    native.note_line()
    if type(problem) == "userdata" then
        local text, is_reply = message(problem)
        problem = is_reply and { err = text } or text
    end
    if type(problem) == "table" then
        local text = rawget(problem, "err")
        return type(text) == "string" and text or "ERR unknown error"
    end
    return "ERR " .. tostring(problem):gsub("^sandbox:%d+: ", "")
end

local function run_script(script, keys, arguments)
    rawset(globals, "KEYS", keys)
    rawset(globals, "ARGV", arguments)
    local worked, result = xpcall(function() return (script()) end, on_error)
    globals.KEYS, globals.ARGV = nil, nil
    return worked, result
end
local function run_function(callback, keys, arguments)
    return xpcall(function() return (callback(keys, arguments)) end, on_error)
end
local function run_library(chunk)
    registered, lookup.__index = {}, while_loading
    local worked, problem = xpcall(function() chunk() end, on_error)
    local entries = registered
    registered, lookup.__index = nil, globals
    return worked, worked and entries or problem
end
return environment, run_script, run_function, run_library
"##;
