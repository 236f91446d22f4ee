-- Reads what the caller lacks of a stream's state. With a lease, first takes the stream's lock.
local head, model, _, lock, waiter, window = unpack(KEYS)
local writer, lease_ms = ARGV[1], tonumber(ARGV[2])
local known_token, known_checkpoint, known_seq, known_entry, has_model = unpack(ARGV, 3, 7)

if lease_ms > 0 then
  redis.set_repl(redis.REPL_NONE) -- locks are not worth a write to disk
  local holder, waiting = redis.call('GET', lock), redis.call('GET', waiter)
  if (holder or waiting or writer) ~= writer then
    if (waiting or writer) == writer then redis.call('SET', waiter, writer, 'PX', 250) end
    return {'wait'}
  end
  if waiting == writer then redis.call('DEL', waiter) end
  redis.call('SET', lock, writer, 'PX', lease_ms)
end

local token, checkpoint = unpack(redis.call('HMGET', head, 'token', 'checkpoint'))
local intact = has_model == '0' or redis.call('EXISTS', model) == 1
if (token or '') == known_token and intact then return {'same'} end

-- The name and the value of each later entry's first field, which holds its rows.
local function rows_after(seq)
  local rows, entries = {}, seq and redis.call('XRANGE', window, string.format('%d', seq + 1), '+')
  for at, entry in ipairs(entries or {}) do rows[2 * at - 1], rows[2 * at] = unpack(entry[2]) end
  return rows
end

-- The caller's last entry shows that its tail is this one, and not one that a failover lost.
local fields, seq = redis.call('HGETALL', head), checkpoint and checkpoint:match('^%d+')
if intact and checkpoint == known_checkpoint
  and (seq == known_seq or redis.call('XRANGE', window, known_entry, known_entry)[1]) then
  return {'tail', fields, rows_after(known_seq)}
end
return {'all', fields, rows_after(seq), redis.call('GET', model)}
