-- Both scripts begin with this. Times are microseconds on this server's clock.

local req = cjson.decode(ARGV[1])

local SECOND = 1e6
local MINUTE, DAY = 60 * SECOND, 86400 * SECOND
local HORIZON = 370 * DAY -- beyond the longest period that a policy allows

-- try returns a command's result, or nil and its error. The error names the command,
-- which Redis's own may not.
local function try(command, ...)
  local result = redis.pcall(command, ...)
  if type(result) == 'table' and result.err then return nil, result.err .. ' (in ' .. command .. ')' end
  return result
end

local function call(...)
  local result, err = try(...)
  if err then error(redis.error_reply(err)) end
  return result
end

local clock = call('TIME')
local now = tonumber(clock[1]) * SECOND + tonumber(clock[2])

local function int(n) return string.format('%.0f', n) end

local function expire(key, after) call('PEXPIRE', key, int(after / 1000)) end

local function keep(list, wanted)
  local kept = {}
  for _, item in ipairs(list) do
    if wanted(item) then table.insert(kept, item) end
  end
  return kept
end

-- read returns nil for a key of the wrong type.
local function read(...)
  local result, err = try(...)
  if err and not string.find(err, 'WRONGTYPE', 1, true) then error(redis.error_reply(err)) end
  return result
end

local function read_hash(key)
  local flat = read('HGETALL', key)
  if not flat then return nil end
  local hash = {}
  for i = 1, #flat, 2 do hash[flat[i]] = flat[i + 1] end
  return hash
end

-- Each parser returns nil for text that is not of its kind.

local function number(text)
  local n = type(text) == 'string' and string.match(text, '^%d+$') and tonumber(text)
  if n and n <= now + HORIZON then return n end
end

local function count(text)
  local n = number(text)
  if n and n <= 1e12 then return n end
end

local function phrase(text)
  if #text <= 1000 then return text end
end

local function list_of(parse, show)
  return {
    zero = '',
    parse = function(text)
      local list = {}
      for word in string.gmatch(text, '%S+') do
        local item = parse(word)
        if not item then return nil end
        table.insert(list, item)
      end
      return list
    end,
    show = function(list)
      local words = {}
      for i, item in ipairs(list) do words[i] = show(item) end
      return table.concat(words, ' ')
    end,
  }
end

-- parse_fields returns the given fields of a hash, or nil if any cannot be read.
local function parse_fields(fields, hash)
  if not hash then return nil end
  local record = {}
  for name, field in pairs(fields) do
    record[name] = field.parse(hash[name] or field.zero)
    if not record[name] then return nil end
  end
  return record
end

local function save_fields(fields, key, record)
  local flat = {}
  for name, field in pairs(fields) do
    table.insert(flat, name)
    table.insert(flat, field.show(record[name]))
  end
  call('HSET', key, unpack(flat))
end
-- Renews one instance's lease on a shared limit. wire_limit.go has the shape of the request
-- and the reply. The work does not grow with the fleet, because leases are stored as sums.

local limit_key, receipt_key = KEYS[1], KEYS[2]

local LEASE_LIFE = 5 * SECOND
local MAX_BOOKED = 4 * SECOND -- how far ahead tickets are given
local MAX_CELLS = 600 -- in the calendar, and in one reply
local SHORTEST_CELL = 0.01 * SECOND
local BATCH = 16 -- tickets that make a round trip worth while
local MIN_PACED = 4 -- attempts a second; a slower instance asks for each ticket as it needs it
-- Shares add up to between these parts of the rate. The rest is for instances that ask as they go.
local LEAST_SHARED, MOST_SHARED = 0.7, 0.95

-- A request that the client has sent before gets the same reply.
local serial, earlier = string.match(read('GET', receipt_key) or '', '^(%d+) (.*)$')
if tonumber(serial) == req.serial then return earlier end

local function numbers(text)
  local list = {}
  for word in string.gmatch(text, '[^:]+') do
    if not number(word) then return nil end
    table.insert(list, number(word))
  end
  return list
end

local function rows_of(width)
  return list_of(function(text)
    local row = numbers(text)
    if row and #row == width then return row end
  end, function(row)
    local words = {}
    for i, n in ipairs(row) do words[i] = int(n) end
    return table.concat(words, ':')
  end)
end

local NUMBER = {zero = '0', parse = number, show = int}
local FIELDS = {leases = rows_of(5), cells = rows_of(2), origin = NUMBER, first = NUMBER, spacing = NUMBER, confirmed = NUMBER}

local reply = {now = int(now)}
local limit = parse_fields(FIELDS, read_hash(limit_key))
if not limit then
  call('DEL', limit_key)
  limit, reply.unreadable = parse_fields(FIELDS, {}), true
end

-- Leases --------------------------------------------------------------------

-- A row sums the leases that expire in one second. Demand is in thousandths of an attempt a second.
local EXPIRES, MEMBERS, DEMAND, WANTED, HELD = 1, 2, 3, 4, 5

local function add_lease(expires, sign, lease)
  local row = keep(limit.leases, function(r) return r[EXPIRES] == expires end)[1]
  if not row and sign < 0 then return end
  if not row then
    row = {expires, 0, 0, 0, 0}
    table.insert(limit.leases, row)
  end
  for column, n in pairs({[MEMBERS] = 1, [DEMAND] = lease.demand, [WANTED] = lease.wanted, [HELD] = lease.held}) do
    row[column] = math.max(row[column] + sign * n, 0)
  end
end

local function sum(column)
  local total = 0
  for _, row in ipairs(limit.leases) do total = total + row[column] end
  return total
end

local expires = math.ceil((now + LEASE_LIFE) / SECOND) * SECOND
limit.leases = keep(limit.leases, function(row) return now < row[EXPIRES] and row[EXPIRES] <= expires end)
if req.old then add_lease(req.old.expires, -1, req.old) end

-- Places --------------------------------------------------------------------

-- places returns how many attempts the sender may run at once: its part of the limit, in
-- proportion to what each instance wants, as far as others have given that up. Chance rounds
-- the part, so that instances take turns when there are more of them than places.
local function places()
  local wanted, held = sum(WANTED), sum(HELD)
  local fair = req.concurrency * req.wanted / math.max(wanted + req.wanted, 1)
  fair = req.old and req.old.held > 0 and math.floor(fair + req.chance) or math.ceil(fair)
  if wanted <= held then fair = req.wanted end -- no one else is short
  return math.max(math.min(req.wanted, math.max(fair, req.concurrency - wanted), req.concurrency - held), 0)
end

-- Tickets -------------------------------------------------------------------

-- The calendar cuts time into cells, counted from origin, each with a few tickets. It lists
-- those that are booked, and those before first count as full. Instances book at their own
-- pace, so their tickets interleave. A burst is the unbooked cells that have just passed.

-- adopt_rate goes by the lowest rate that any instance has named lately.
local function adopt_rate()
  local spacing = math.min(math.ceil(1000 * SECOND / req.rate), 1e15) -- between tickets, in nanoseconds
  if spacing >= limit.spacing or math.abs(now - limit.confirmed) > LEASE_LIFE then
    if spacing ~= limit.spacing or limit.confirmed > now + LEASE_LIFE then
      limit.origin, limit.first, limit.cells = limit.spacing > 0 and now or 0, 0, {}
    end
    limit.spacing, limit.confirmed = spacing, now
  end
  return limit.spacing / 1000
end

local function tickets(demand, all_demand)
  local spacing = adopt_rate()
  local rate, per_cell = SECOND / spacing, math.max(math.floor(SHORTEST_CELL / spacing), 1)
  local width, slack = per_cell * spacing, math.min((req.burst - 1) * spacing, DAY)
  local function cell_from(time) return math.max(math.ceil((time - limit.origin) / width), limit.first) end
  local function start_of(cell) return limit.origin + cell * width end

  local last = limit.cells[#limit.cells]
  if start_of(last and last[1] + 1 or limit.first) <= now - slack then -- nothing is booked
    limit.origin, limit.first, limit.cells = math.floor(now - slack), 0, {}
  else
    limit.first = cell_from(now - slack - math.min(width, SHORTEST_CELL))
  end
  local booked, given, runs = {}, {}, 0
  for _, row in ipairs(limit.cells) do booked[row[1]] = row[2] end

  -- book takes up to n tickets from a cell, and returns how many.
  local function book(cell, n)
    n = runs < MAX_CELLS and math.max(math.min(n, per_cell - (booked[cell] or 0)), 0) or 0
    if n > 0 then
      booked[cell], runs = (booked[cell] or 0) + n, runs + 1
      table.insert(given, {at = int(start_of(cell)), count = int(n)})
    end
    return n
  end

  local share = demand * math.min(math.max(all_demand, LEAST_SHARED * rate), MOST_SHARED * rate) / math.max(all_demand, 0.001)
  local paced = math.min(demand, share) >= MIN_PACED
  local horizon = now + MAX_BOOKED + width

  -- Attempts that are waiting get what is free now, and unless they are paced, the next that is.
  local waiting, cell = req.waiting, limit.first
  while waiting > 0 and runs < MAX_CELLS and start_of(cell) <= (paced and now or horizon) do
    waiting, cell = waiting - book(cell, waiting), cell + 1
    if start_of(cell) > now then waiting = math.min(waiting, BATCH - (req.waiting - waiting)) end
  end

  local from = math.max(now, req.paced_until)
  if paced and from < now + SECOND / 2 then
    local period = math.min(math.max(BATCH / math.min(share, math.max(req.pace, share / 4)), 0.5), 3)
    local left, owed = math.ceil(share * period), 1
    from, cell = from + left / share * SECOND, cell_from(from)
    while left > 0 and start_of(cell) <= horizon do
      local n = book(cell, math.min(math.floor(owed), left))
      left, owed, cell = left - n, owed - n + share * width / SECOND, cell + 1
    end
  end

  limit.cells = {}
  for at, n in pairs(booked) do
    if at >= limit.first then table.insert(limit.cells, {at, n}) end
  end
  table.sort(limit.cells, function(a, b) return a[1] < b[1] end)
  while limit.cells[1] and (#limit.cells > MAX_CELLS or (limit.cells[1][1] == limit.first and limit.cells[1][2] >= per_cell)) do
    limit.first = table.remove(limit.cells, 1)[1] + 1
  end

  reply.tickets, reply.slack = given[1] and given, int(slack)
  reply.paced_until = int(paced and from or 0)
  return slack + width + MAX_BOOKED
end

-- The request ---------------------------------------------------------------

local lease = {demand = req.demand, wanted = req.wanted, held = req.held}
local life = 0
if req.concurrency > 0 then
  local n = places()
  reply.places, lease.held = int(n), math.max(n, req.held)
end
add_lease(expires, 1, lease)
if req.rate > 0 then life = tickets(req.demand / 1000, sum(DEMAND) / 1000) end
reply.expires, reply.held = int(expires), int(lease.held)
reply.members, reply.demand, reply.wanted = int(sum(MEMBERS)), int(sum(DEMAND)), int(sum(WANTED))

local text = cjson.encode(reply)
save_fields(FIELDS, limit_key, limit)
expire(limit_key, life + MINUTE)
call('SET', receipt_key, int(req.serial) .. ' ' .. text, 'PX', int(LEASE_LIFE / 1000))
return text
