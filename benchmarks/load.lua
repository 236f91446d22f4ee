-- For wrk: posts the bodies of a file in turn. Arguments: file, content type, number of streams.
local requests, at = {}, 0

function init(args)
  local file, bodies = assert(io.open(args[1], 'rb')), {}
  for length in function() return file:read('*l') end do
    bodies[#bodies + 1] = file:read(tonumber(length))
  end
  local streams = tonumber(args[3])
  for i = 1, math.max(#bodies, streams) do
    local path = wrk.path:gsub('NUMBER', i % streams)
    requests[i] = wrk.format('POST', path, {['Content-Type'] = args[2]}, bodies[i % #bodies + 1])
  end
end

function request()
  at = at % #requests + 1
  return requests[at]
end

function done(summary, latency)
  local errors = summary.errors
  print(summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3,
    latency:percentile(99) / 1e3, errors.status + errors.timeout + errors.read + errors.connect)
end
