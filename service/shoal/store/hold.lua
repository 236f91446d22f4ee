-- Takes or keeps a job for one owner, with its progress and any outputs. Returns the number of
-- the attempt, 0 if the job has ended or is gone, or -1 while another owner is alive.
local jobs, outputs = KEYS[1], KEYS[2]
local field, owner, progress, lease = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])

local stored = redis.call('HGET', jobs, field)
if not stored then return 0 end
local run, clock = cjson.decode(stored), redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

if run.owner ~= owner then
  if run.owner and now < run.heard + lease then return -1 end
  run = {owner = owner, attempts = (run.attempts or 0) + 1, started = now, progress = 0}
elseif #ARGV == 4 then
  redis.set_repl(redis.REPL_NONE) -- a heartbeat is not worth a write to disk
end
run.heard, run.progress = now, math.max(run.progress, progress)
redis.call('HSET', jobs, field, cjson.encode(run))
if #ARGV > 4 then redis.call('HSET', outputs, unpack(ARGV, 5)) end
return run.attempts
