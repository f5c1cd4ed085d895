-- For wrk: each request has a header of its own, as behind a tracing library.
local count = 0

request = function()
  count = count + 1
  wrk.headers["X-Request-Id"] = tostring(count)
  return wrk.format()
end
