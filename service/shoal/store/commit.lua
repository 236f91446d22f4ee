-- Commits one change to a stream. Scripts do not roll back, so every check comes before the
-- first write. That write is one that a full Redis refuses; it lets the later ones through.
local head, model, handovers, lock, waiter, window = unpack(KEYS, 1, 6)
local records, old_records, replies, old_replies = unpack(KEYS, 7, 10) -- only with idempotency keys
local expected, token, writer, has_model = unpack(ARGV, 1, 4)
local now_ms, window_age_ms, keep_lock_ms = tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
local first_key = 9 -- then key, fingerprint and reply for each
local first_write = first_key + 3 * ARGV[8] -- then length, command, key index, arguments

local KEPT_HANDOVERS = 128
local SHORTEST_MS, LONGEST_MS = 600 * 1000, 24 * 3600 * 1000 -- for which a key is kept
local USUAL_KEYS, MOST_KEYS = 100000, 5000000
local SHORT_REPLY_BYTES, KEPT_REPLY_BYTES = 160, 32 * 2 ^ 20

local current = redis.call('HGET', head, 'token') or ''
local holder = redis.call('GET', lock)

-- A writer that others wait for may keep the lock a little longer, as a handover is costly.
local function finish(outcome)
  if holder == writer then
    redis.set_repl(redis.REPL_NONE) -- locks are not worth a write to disk
    if outcome[1] == 'done' and keep_lock_ms > 0 and redis.call('EXISTS', waiter) == 1 then
      redis.call('PEXPIRE', lock, keep_lock_ms)
      return {'kept'}
    end
    redis.call('DEL', lock)
  end
  return outcome
end

-- An answer that writes nothing still rests on an earlier write, which a replica or the disk may
-- lack. WAIT and WAITAOF cover that only after a write on this connection, so make an empty one.
local function confirm(outcome)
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
if has_model == '1' and redis.call('EXISTS', model) == 0 then return finish({'stale'}) end

local repeats, new_keys = {'repeats'}, 0
for at = first_key, first_write - 1, 3 do
  local key = ARGV[at]
  local record = redis.call('HGET', records, key) or redis.call('HGET', old_records, key)
  if record then
    local reply = redis.call('HGET', replies, key) or redis.call('HGET', old_replies, key)
    repeats[#repeats + 1] = {key, record, reply}
  elseif ARGV[at + 1] ~= '' then -- a refused request leaves no record
    new_keys = new_keys + 1
  end
end
if #repeats > 1 then return confirm(repeats) end
if token == expected then
  redis.set_repl(redis.REPL_REPLICA) -- it acknowledges no change, so it is not worth a sync
  return confirm({'done'})
end

local kept, since_ms, reply_bytes
if new_keys > 0 then
  local counts = redis.call('HMGET', head, 'keys_since', 'reply_bytes')
  kept, since_ms, reply_bytes = redis.call('HLEN', records), counts[1], counts[2] or 0
  if kept >= MOST_KEYS and now_ms - (since_ms or 0) < SHORTEST_MS then return finish({'full'}) end
end

-- The first of these sets the head's token.
local at = first_write
while at <= #ARGV do
  local last = at + 2 + ARGV[at]
  redis.call(ARGV[at + 1], KEYS[tonumber(ARGV[at + 2])], unpack(ARGV, at + 3, last))
  at = last + 1
end

if current ~= '' and current:sub(1, #writer) ~= writer then -- a token starts with its writer
  redis.call('LPUSH', handovers, current)
  redis.call('LTRIM', handovers, 0, KEPT_HANDOVERS - 1)
end

if window_age_ms > 0 then
  for _ = 1, 256 do -- a backlog is worked off over several commits
    local oldest = redis.call('XRANGE', window, '-', '+', 'COUNT', 1)[1]
    if not oldest or tonumber(oldest[1]:match('%d+$')) >= now_ms - window_age_ms then break end
    redis.call('XDEL', window, oldest[1])
  end
  redis.call('PEXPIRE', window, window_age_ms)
end

if new_keys == 0 then return finish({'done'}) end

-- Records and replies are each kept in two generations, and the older is dropped whole.
local function retire(generation, older)
  redis.call('UNLINK', older)
  if redis.call('EXISTS', generation) == 1 then redis.call('RENAME', generation, older) end
end

if since_ms and now_ms - since_ms >= (kept < USUAL_KEYS and LONGEST_MS or SHORTEST_MS) then
  retire(records, old_records)
  kept, since_ms = 0, nil
end
local added_bytes = 0
for at = first_key, first_write - 1, 3 do
  local key, fingerprint, reply = unpack(ARGV, at, at + 2)
  if fingerprint ~= '' and #reply <= SHORT_REPLY_BYTES and kept < USUAL_KEYS then
    redis.call('HSET', records, key, fingerprint .. '=' .. reply)
  elseif fingerprint ~= '' then
    redis.call('HSET', records, key, fingerprint)
    redis.call('HSET', replies, key, reply)
    added_bytes = added_bytes + #reply
  end
end
if not since_ms then
  redis.call('HSET', head, 'keys_since', ARGV[5])
  redis.call('PEXPIRE', records, 2 * LONGEST_MS)
end
if added_bytes > 0 then
  redis.call('PEXPIRE', replies, LONGEST_MS)
  reply_bytes = reply_bytes + added_bytes
  if reply_bytes > KEPT_REPLY_BYTES then
    retire(replies, old_replies)
    reply_bytes = 0
  end
  redis.call('HSET', head, 'reply_bytes', reply_bytes)
end
return finish({'done'})
