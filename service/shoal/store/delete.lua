-- Deletes a stream. The record of the request's key outlives it, so that a repeat spares a
-- later stream of the same name. UNLINK is the first write, which a full Redis allows.
local tombstone, records, old_records, head = unpack(KEYS, 1, 4) -- then the stream's other keys
local key, fingerprint, kept_seconds = unpack(ARGV, 1, 3) -- then the tokens that may be deleted

local record = key ~= '' and (redis.call('GET', tombstone)
  or redis.call('HGET', records, key) or redis.call('HGET', old_records, key))
if record then
  redis.call('EXPIRE', tombstone, kept_seconds) -- a write, for WAIT to cover
  return {'repeat', record}
end

local token, matches = redis.call('HGET', head, 'token'), #ARGV == 3
for at = 4, #ARGV do matches = matches or (token and (ARGV[at] == token or ARGV[at] == '*')) end
if not matches then return {'changed'} end

if redis.call('UNLINK', unpack(KEYS, 2)) == 0 then return {'missing'} end
if key ~= '' then redis.call('SET', tombstone, fingerprint .. '=', 'EX', kept_seconds) end
return {'done'}
