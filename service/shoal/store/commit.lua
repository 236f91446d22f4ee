-- Commits one change to each of several streams, every one whole or not at all. Scripts do not
-- roll back, so a stream's checks come before its first write. A full Redis refuses a script's
-- first write and lets later ones through, so commits that store nothing make their writes last.
local call, KEYS, ARGV = redis.call, KEYS, ARGV
local writer, now_ms = ARGV[1], tonumber(ARGV[2])

local KEPT_HANDOVERS = 128
local SHORTEST_MS, LONGEST_MS = 600 * 1000, 24 * 3600 * 1000 -- for which a key is kept
local USUAL_KEYS, MOST_KEYS = 100000, 5000000
local SHORT_REPLY_BYTES, KEPT_REPLY_BYTES = 160, 32 * 2 ^ 20

-- Places among a commit's keys. The last four come only with idempotency keys, and then follows
-- the key of each write.
local HEAD, MODEL, HANDOVERS, LOCK, WAITER, WINDOW = 1, 2, 3, 4, 5, 6
local RECORDS, OLD_RECORDS, REPLIES, OLD_REPLIES = 7, 8, 9, 10

-- The commit in hand. Its keys follow place `base`. Its arguments are a header of numbers, the old
-- and the new token and the stats; from `first_key` on the key, fingerprint and reply of each
-- request; and from `first_write` to `stop` the length, command and arguments of each write.
local base, first_key, first_write, stop = 0, 0, 0, 3
local function key(place) return KEYS[base + place] end

-- What waits until every commit has been tried.
local afterwards = {}

-- An answer that writes nothing still rests on an earlier write, which a replica or the disk may
-- lack. WAIT and WAITAOF cover that only after a write on this connection, so make an empty one.
local function confirm(outcome, reach)
  local head = key(HEAD)
  afterwards[#afterwards + 1] = function()
    redis.set_repl(reach)
    call('EXPIRE', head, 2 ^ 30)
    call('PERSIST', head)
  end
  return outcome
end

-- A writer that others wait for may keep the lock a little longer, as a handover is costly.
local function release(outcome, keep_ms)
  local lock = key(LOCK)
  local keeps = outcome == 'done' and keep_ms > 0 and call('EXISTS', key(WAITER)) == 1
  afterwards[#afterwards + 1] = function()
    redis.set_repl(redis.REPL_NONE) -- locks are not worth a write to disk
    if keeps then call('PEXPIRE', lock, keep_ms) else call('DEL', lock) end
  end
  return keeps and 'kept' or outcome
end

-- The records of those requests that were applied before, and whether any other is to be recorded.
local function look_up_requests()
  local repeats, any_new = {}, false
  for at = first_key, first_write - 1, 3 do
    local id = ARGV[at]
    local record = call('HGET', key(RECORDS), id) or call('HGET', key(OLD_RECORDS), id)
    if record then
      local reply = call('HGET', key(REPLIES), id) or call('HGET', key(OLD_REPLIES), id)
      repeats[#repeats + 1] = {id, record, reply}
    elseif ARGV[at + 1] ~= '' then -- a refused request leaves no record
      any_new = true
    end
  end
  return repeats, any_new
end

local function remembers_too_many()
  return call('HLEN', key(RECORDS)) >= MOST_KEYS
    and now_ms - (call('HGET', key(HEAD), 'keys_since') or 0) < SHORTEST_MS
end

-- Records and replies are each kept in two generations, and the older is dropped whole.
local function retire(generation, older)
  call('UNLINK', older)
  if call('EXISTS', generation) == 1 then call('RENAME', generation, older) end
end

local function record_requests()
  local head, records, replies = key(HEAD), key(RECORDS), key(REPLIES)
  local since_ms, reply_bytes = unpack(call('HMGET', head, 'keys_since', 'reply_bytes'))
  local kept, added_bytes = call('HLEN', records), 0
  if since_ms and now_ms - since_ms >= (kept < USUAL_KEYS and LONGEST_MS or SHORTEST_MS) then
    retire(records, key(OLD_RECORDS))
    kept, since_ms = 0, nil
  end
  for at = first_key, first_write - 1, 3 do
    local id, fingerprint, reply = unpack(ARGV, at, at + 2)
    if fingerprint ~= '' and #reply <= SHORT_REPLY_BYTES and kept < USUAL_KEYS then
      call('HSET', records, id, fingerprint .. '=' .. reply)
    elseif fingerprint ~= '' then
      call('HSET', records, id, fingerprint)
      call('HSET', replies, id, reply)
      added_bytes = added_bytes + #reply
    end
  end
  if not since_ms then
    call('HSET', head, 'keys_since', ARGV[2])
    call('PEXPIRE', records, 2 * LONGEST_MS)
  end
  if added_bytes > 0 then
    call('PEXPIRE', replies, LONGEST_MS)
    reply_bytes = (reply_bytes or 0) + added_bytes
    if reply_bytes > KEPT_REPLY_BYTES then
      retire(replies, key(OLD_REPLIES))
      reply_bytes = 0
    end
    call('HSET', head, 'reply_bytes', reply_bytes)
  end
end

local function drop_aged_rows(age_ms)
  local window = key(WINDOW)
  for _ = 1, 256 do -- a backlog is worked off over several commits
    local oldest = call('XRANGE', window, '-', '+', 'COUNT', 1)[1]
    if not oldest or tonumber(oldest[1]:match('%d+$')) >= now_ms - age_ms then break end
    call('XDEL', window, oldest[1])
  end
  call('PEXPIRE', window, string.format('%d', age_ms)) -- some servers would write 1e+8
end

local function commit(holder, has_model, window_age_ms, expected, token, stats)
  local current = call('HGET', key(HEAD), 'token') or ''
  if current ~= expected then
    local landed = token ~= expected and (current == token or call('LPOS', key(HANDOVERS), token))
    if landed then return confirm('done', redis.REPL_ALL) end
    return call('LPOS', key(HANDOVERS), expected) and 'stale' or 'unsure'
  end
  if holder and holder ~= writer then return 'unsure' end -- a first copy may yet land
  if has_model == 1 and call('EXISTS', key(MODEL)) == 0 then return 'stale' end

  local repeats, any_new = look_up_requests()
  if #repeats > 0 then return confirm(repeats, redis.REPL_ALL) end
  if token == expected then return confirm('done', redis.REPL_REPLICA) end -- not worth a sync
  if any_new and remembers_too_many() then return 'full' end

  call('HSET', key(HEAD), 'token', token, 'stats', stats)
  local at, place = first_write, first_key < first_write and OLD_REPLIES or WINDOW
  while at < stop do
    local last = at + 1 + ARGV[at]
    call(ARGV[at + 1], key(place + 1), unpack(ARGV, at + 2, last))
    at, place = last + 1, place + 1
  end
  if current ~= '' and current:sub(1, #writer) ~= writer then -- a token starts with its writer
    call('LPUSH', key(HANDOVERS), current)
    call('LTRIM', key(HANDOVERS), 0, KEPT_HANDOVERS - 1)
  end
  if window_age_ms > 0 then drop_aged_rows(window_age_ms) end
  if any_new then record_requests() end
  return 'done'
end

local function try(keep_lock_ms, ...)
  local holder = call('GET', key(LOCK))
  local outcome = commit(holder, ...)
  return holder == writer and release(outcome, keep_lock_ms) or outcome
end

local outcomes = {}
while stop <= #ARGV do
  local start = stop
  local argument_count, key_count, request_count, keep_lock_ms, has_model, window_age_ms =
    struct.unpack('<I4I4I4I4Bd', ARGV[start])
  first_key, stop = start + 4, start + argument_count
  first_write = first_key + 3 * request_count
  local succeeded, outcome =
    pcall(try, keep_lock_ms, has_model, window_age_ms, unpack(ARGV, start + 1, start + 3))
  outcomes[#outcomes + 1] = succeeded and outcome or {err = outcome.err or outcome}
  base = base + key_count
end
for _, step in ipairs(afterwards) do step() end
return outcomes
