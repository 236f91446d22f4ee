-- Commits one change to a stream. Scripts do not roll back, so every check comes before the
-- first write. That write is one that a full Redis refuses; it lets the later ones through.
local head, handovers, turn, window = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local receipts, receipt_order, replies, reply_order = KEYS[5], KEYS[6], KEYS[7], KEYS[8]
local expected, token, writer = ARGV[1], ARGV[2], ARGV[3]
local now_ms, window_age_ms, receipt_count = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local first_receipt = 7 -- then key, fingerprint and reply for each
local first_write = first_receipt + 3 * receipt_count -- then length, command, key index, arguments

local KEPT_HANDOVERS = 128
local KEPT_RECEIPTS, KEPT_RECEIPT_MS, KEPT_REPLY_BYTES = 100000, 24 * 3600 * 1000, 32 * 2 ^ 20

local state = redis.call('HMGET', head, 'token', 'writer', 'reply_bytes')
local current, last_writer, reply_bytes = state[1] or '', state[2], tonumber(state[3] or 0)
local holder = redis.call('GET', turn)

local function finish(outcome)
  if holder == writer then
    redis.set_repl(redis.REPL_NONE) -- turns are not worth a write to disk
    redis.call('DEL', turn)
  end
  return outcome
end

-- An answer that writes nothing still rests on an earlier write, which a replica may lack. WAIT
-- covers that only after a write on this connection, so make one that changes nothing.
local function confirm(outcome)
  redis.set_repl(redis.REPL_REPLICA)
  redis.call('EXPIRE', head, 2 ^ 30)
  redis.call('PERSIST', head)
  return finish(outcome)
end

if current ~= expected then
  local landed = token ~= expected and (current == token or redis.call('LPOS', handovers, token))
  if landed then return confirm({'done'}) end
  return finish({redis.call('LPOS', handovers, expected) and 'stale' or 'unsure'})
end
if holder and holder ~= writer then return {'unsure'} end -- a first copy may yet land

local repeats = {'repeats'}
for at = first_receipt, first_write - 1, 3 do
  local fingerprint = redis.call('HGET', receipts, ARGV[at])
  if fingerprint then
    repeats[#repeats + 1] = {ARGV[at], fingerprint, redis.call('HGET', replies, ARGV[at])}
  end
end
if #repeats > 1 then return confirm(repeats) end
if token == expected then return confirm({'done'}) end

redis.call('HSET', head, 'token', token, 'writer', writer)
if last_writer and last_writer ~= writer then
  redis.call('LPUSH', handovers, current)
  redis.call('LTRIM', handovers, 0, KEPT_HANDOVERS - 1)
end

local at = first_write
while at <= #ARGV do
  local last = at + 2 + tonumber(ARGV[at])
  redis.call(ARGV[at + 1], KEYS[tonumber(ARGV[at + 2])], unpack(ARGV, at + 3, last))
  at = last + 1
end

if window_age_ms > 0 then
  for _ = 1, 256 do -- a backlog is worked off over several commits
    local oldest = redis.call('XRANGE', window, '-', '+', 'COUNT', 1)[1]
    if not oldest or tonumber(oldest[1]:match('%d+$')) >= now_ms - window_age_ms then break end
    redis.call('XDEL', window, oldest[1])
  end
  redis.call('PEXPIRE', window, window_age_ms)
end

local function forget_oldest_reply()
  local oldest = redis.call('LPOP', reply_order)
  reply_bytes = reply_bytes - redis.call('HSTRLEN', replies, oldest)
  redis.call('HDEL', replies, oldest)
end

local kept = 0
for at = first_receipt, first_write - 1, 3 do
  if ARGV[at + 1] ~= '' then -- a refused request leaves no receipt
    redis.call('HSET', receipts, ARGV[at], ARGV[at + 1])
    redis.call('HSET', replies, ARGV[at], ARGV[at + 2])
    redis.call('RPUSH', reply_order, ARGV[at])
    kept = redis.call('RPUSH', receipt_order, ARGV[at] .. ARGV[4])
    reply_bytes = reply_bytes + #ARGV[at + 2]
  end
end
if kept > 0 then
  for _ = 1, receipt_count + 16 do
    local entry = redis.call('LINDEX', receipt_order, 0)
    local oldest, stored_ms = entry:sub(1, 16), tonumber(entry:sub(17))
    if kept <= KEPT_RECEIPTS and stored_ms >= now_ms - KEPT_RECEIPT_MS then break end
    redis.call('LPOP', receipt_order)
    redis.call('HDEL', receipts, oldest)
    if redis.call('LINDEX', reply_order, 0) == oldest then forget_oldest_reply() end
    kept = kept - 1
  end
  while reply_bytes > KEPT_REPLY_BYTES do forget_oldest_reply() end
  redis.call('HSET', head, 'reply_bytes', reply_bytes)
end
return finish({'done'})
