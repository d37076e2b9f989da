"""The Lua that makes a partition's changes atomic.

A script that fails is not rolled back, so each one checks before its first write. `allow-oom` lets a script run at
`maxmemory`: it is how a full Redis empties again.
"""

import hashlib


class Script:
    def __init__(self, body: str, flags: str = "allow-oom") -> None:
        self.source = f"#!lua flags={flags}\n{body}"
        self.digest = hashlib.sha1(self.source.encode(), usedforsecurity=False).hexdigest()


# KEYS: ends, offsets, counters, bodies, placings, listings, then the entries and sizes of each append's log.
# ARGV: runs of changes, each led by its length. Returns the appended offsets, or nil for a stale reader.
_WRITE = """
local ends, offsets, counters, bodies, placings, listings = unpack(KEYS, 1, 6)
local taken = 0
local function take()
  taken = taken + 1
  return ARGV[taken]
end

local function unlist(name)
  local placing = redis.call('HGET', placings, name)
  for _, listing in ipairs(placing and cjson.decode(placing).listings or {}) do
    redis.call('ZREM', listings, listing)
  end
end

if take() == '1' then
  local reader, expected, to = take(), take(), take()
  if (redis.call('HGET', offsets, reader) or '0') ~= expected then return false end
  redis.call('HSET', offsets, reader, to)
end

local appended = {}
for i = 1, tonumber(take()) do
  local log, payload = take(), take()
  appended[i] = redis.call('HINCRBY', ends, log, 1)
  local id = string.format('%d-0', appended[i])
  redis.call('XADD', KEYS[5 + 2 * i], id, 'payload', payload)
  redis.call('XADD', KEYS[6 + 2 * i], id, 'size', #payload)
end

for _ = 1, tonumber(take()) do
  local name, body, placing = take(), take(), take()
  unlist(name)
  redis.call('HSET', bodies, name, body)
  redis.call('HSET', placings, name, placing)
  for _, listing in ipairs(cjson.decode(placing).listings) do
    redis.call('ZADD', listings, 0, listing)
  end
end

for _ = 1, tonumber(take()) do
  local name = take()
  unlist(name)
  redis.call('HDEL', bodies, name)
  redis.call('HDEL', placings, name)
end

for _ = 1, tonumber(take()) do
  local counter, amount = take(), take()
  redis.call('HINCRBY', counters, counter, amount)
end
return appended
"""
WRITE = Script(_WRITE)
WRITE_UNLESS_FULL = Script(_WRITE, flags="")

# KEYS: bodies, placings, listings. ARGV: the bounds of the listings, the limit, and what starts the documents' names.
# A listing ends with its document's key, from the character that the last argument gives.
PAGE = Script(
    """
local found = {}
for i, listing in ipairs(redis.call('ZREVRANGEBYLEX', KEYS[3], ARGV[1], ARGV[2], 'LIMIT', 0, ARGV[3])) do
  local name = ARGV[4] .. string.sub(listing, ARGV[5])
  found[i] = {redis.call('HGET', KEYS[1], name), redis.call('HGET', KEYS[2], name)}
end
return found
""",
    flags="no-writes",
)

HASHES = Script(
    """
local hashes = {}
for i, key in ipairs(KEYS) do hashes[i] = redis.call('HGETALL', key) end
return hashes
""",
    flags="no-writes",
)

# KEYS[1] is a hash of leases, each "<expiry> <holder>". The server's clock decides, as the clients' may differ.
_LEASES = """
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function holder_of(lease)
  local expiry, holder = string.match(redis.call('HGET', KEYS[1], lease) or '0 ', '^(%d+) (.*)$')
  return tonumber(expiry) > now and holder
end
"""
ACQUIRE = Script(
    _LEASES
    + """
local holder = holder_of(ARGV[1])
if holder and holder ~= ARGV[2] then return 0 end
if not holder then
  for _, lease in ipairs(redis.call('HKEYS', KEYS[1])) do
    if not holder_of(lease) then redis.call('HDEL', KEYS[1], lease) end
  end
end
redis.call('HSET', KEYS[1], ARGV[1], string.format('%d ', now + ARGV[3]) .. ARGV[2])
return 1
"""
)
RELEASE = Script(_LEASES + "if holder_of(ARGV[1]) == ARGV[2] then redis.call('HDEL', KEYS[1], ARGV[1]) end")
HOLDERS = Script(
    _LEASES
    + """
local held = {}
for _, lease in ipairs(redis.call('HKEYS', KEYS[1])) do
  local holder = holder_of(lease)
  if holder then held[#held + 1] = {lease, holder} end
end
return held
""",
    flags="no-writes",
)

# KEYS: leases, then a log's entries and sizes. ARGV: the lease that forbids trimming, and the first offset to keep.
TRIM = Script(
    _LEASES
    + """
if holder_of(ARGV[1]) then return end
redis.call('XTRIM', KEYS[2], 'MINID', ARGV[2])
redis.call('XTRIM', KEYS[3], 'MINID', ARGV[2])
"""
)

# Sets a key that has no value yet, and returns the value that it has.
SETTLE = Script("return redis.call('SET', KEYS[1], ARGV[1], 'NX', 'GET') or ARGV[1]")
