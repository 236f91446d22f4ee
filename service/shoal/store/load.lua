-- Reads a stream's state, unless the caller already holds it. With a lease, first takes the turn.
local head, model, turn, waiting = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local known, writer, lease_ms = ARGV[1], ARGV[2], tonumber(ARGV[3])

if lease_ms > 0 then
  redis.set_repl(redis.REPL_NONE) -- turns are not worth a write to disk
  local holder, waiter = redis.call('GET', turn), redis.call('GET', waiting)
  if (holder or waiter or writer) ~= writer then
    if (waiter or writer) == writer then redis.call('SET', waiting, writer, 'PX', 250) end
    return {'wait'}
  end
  if waiter == writer then redis.call('DEL', waiting) end
  redis.call('SET', turn, writer, 'PX', lease_ms)
end

local token = redis.call('HGET', head, 'token') or ''
if token == known then return {'same'} end
local fields = redis.call('HMGET', head, 'format', 'definition', 'vitals', 'anchors')
return {'state', token, fields[1], fields[2], fields[3], fields[4], redis.call('GET', model)}
