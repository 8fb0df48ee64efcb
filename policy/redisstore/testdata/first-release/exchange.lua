-- Applies one request of one guard, and returns the state after it. wire.go has
-- the shape of both, and docs/redis.md that of the keys. Times are microseconds
-- on this server's clock. Nothing here decides that a count opens a circuit.

local req = cjson.decode(ARGV[1])
local rule = req.rule
local forces_key, changes_key, receipt_key = KEYS[1], KEYS[2], KEYS[3]

local SECOND = 1e6
local MINUTE, DAY = 60 * SECOND, 86400 * SECOND
local FORCES_LIFE = 7 * DAY
local HORIZON = 370 * DAY -- beyond the longest period that a policy allows
local MAX_CHANGES = 256
local MAX_RUN_TIMES = 32

local clock = redis.call('TIME')
local now = tonumber(clock[1]) * SECOND + tonumber(clock[2])
local reply = {}

local function int(n) return string.format('%.0f', n) end

-- Lists are made on demand, because an empty one would be encoded as an object.
local function report(list, item)
  reply[list] = reply[list] or {}
  table.insert(reply[list], item)
end

local function expire(key, after) redis.call('PEXPIRE', key, int(after / 1000)) end

local function keep(list, wanted)
  local kept = {}
  for _, item in ipairs(list) do
    if wanted(item) then table.insert(kept, item) end
  end
  return kept
end

-- Reading -------------------------------------------------------------------

-- read returns nil for a key of the wrong type.
local function read(...)
  local result = redis.pcall(...)
  if type(result) ~= 'table' or not result.err then return result end
  if not string.find(result.err, 'WRONGTYPE', 1, true) then error(result) end
end

local function read_hash(key)
  local flat = read('HGETALL', key)
  if not flat then return nil end
  local hash = {}
  for i = 1, #flat, 2 do hash[flat[i]] = flat[i + 1] end
  return hash
end

local function discard(key, what, circuit)
  redis.call('DEL', key)
  report('unreadable', {what = what, key = circuit})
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

local function bucket(text)
  local start, calls, failures = string.match(text, '^(%d+):(%d+):(%d+)$')
  local b = {start = number(start), calls = count(calls), failures = count(failures)}
  if b.start and b.calls and b.failures and b.failures <= b.calls then return b end
end

local function lease(text)
  local name, expires = string.match(text, '^(%w+):(%d+)$')
  if number(expires) then return {name = name, expires = number(expires)} end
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

local TIME = {zero = '0', parse = number, show = int}
local COUNT = {zero = '0', parse = count, show = int}
local TEXT = {zero = '', parse = phrase, show = tostring}
local FIELDS = {
  epoch = TIME, opened = TIME, ends = TIME, cause = TEXT,
  passed = COUNT, prober = TEXT,
  leases = list_of(lease, function(l) return l.name .. ':' .. int(l.expires) end),
  buckets = list_of(bucket, function(b) return int(b.start) .. ':' .. int(b.calls) .. ':' .. int(b.failures) end),
  run = COUNT, run_start = TIME, run_times = list_of(number, int),
  failer = TEXT, failed = TIME, other_failed = TIME,
}

local function parse_circuit(hash)
  if not hash or not hash.epoch then return nil end
  local c = {}
  for name, field in pairs(FIELDS) do
    c[name] = field.parse(hash[name] or field.zero)
    if not c[name] then return nil end
  end
  return c
end

local function closed_since(epoch) return parse_circuit({epoch = int(epoch)}) end

local FORCES = {released = true, open = true, closed = true}

local function setting(text)
  local force, stamp = string.match(text, '^(%l+):(%d+)$')
  if FORCES[force] and number(stamp) then return {force = force, stamp = number(stamp)} end
end

local function parse_forces(hash)
  if not hash then return nil end
  local f = {stamp = 0, wiped = number(hash.wiped or '0'), all = setting(hash.all or 'released:0'), circuits = {}}
  if not next(hash) then return f end
  f.stamp = number(hash.stamp)
  for name, text in pairs(hash) do
    local key = string.match(name, '^circuit:(.*)$')
    if key then
      f.circuits[key] = setting(text)
      if not f.circuits[key] then return nil end
    end
  end
  if f.stamp and f.stamp > 0 and f.wiped and f.all then return f end
end

-- A request that the client sends again must not count again.
local writing = false
if req.serial then
  writing = req.serial > (number(read('GET', receipt_key)) or 0)
  if writing then redis.call('SET', receipt_key, int(req.serial), 'PX', int(MINUTE / 1000)) end
end

-- Changes -------------------------------------------------------------------

local cursor = 0
do
  local last = read('ZREVRANGE', changes_key, 0, 0, 'WITHSCORES')
  local stamp = last and (#last == 0 and 0 or tonumber(last[2]))
  if stamp and stamp >= 0 and stamp <= now + HORIZON then
    cursor = math.floor(stamp)
  else
    discard(changes_key, 'the list of changes')
  end
end
if req.cursor >= 0 and cursor > req.cursor then
  local changed = redis.call('ZRANGEBYSCORE', changes_key, '(' .. int(req.cursor), '+inf')
  if #changed >= MAX_CHANGES then
    reply.all_changed = true
  elseif #changed > 0 then
    reply.changed = changed
  end
elseif cursor < req.cursor then
  reply.all_changed = true -- the data was lost, or an older copy took over
end

-- A user who may not publish still has the polls.
local function publish(suffix) redis.pcall('PUBLISH', req.channel, req.sender .. ' ' .. req.name .. suffix) end

local function log_change(key)
  cursor = math.max(now, cursor + 1)
  redis.call('ZADD', changes_key, int(cursor), key)
  redis.call('ZREMRANGEBYRANK', changes_key, 0, -MAX_CHANGES - 1)
  expire(changes_key, DAY)
end

local function announce(key)
  log_change(key)
  publish(' ' .. key)
end

local function save(key, c)
  local flat = {}
  for name, field in pairs(FIELDS) do
    table.insert(flat, name)
    table.insert(flat, field.show(c[name]))
  end
  redis.call('HSET', key, unpack(flat))
  local life = rule.window + MINUTE
  if c.ends > 0 or c.run > 0 then life = life + math.max(c.ends - now, 0) + DAY end
  expire(key, life)
end

-- Manual control ------------------------------------------------------------

local function load_forces()
  if req.ledger_stamp > 0 and not (req.change or req.restore) then
    local known = read('HMGET', forces_key, 'stamp', 'wiped')
    local wiped = known and number(known[2] or '0')
    if wiped and number(known[1]) == req.ledger_stamp then return {stamp = req.ledger_stamp, wiped = wiped} end
  end
  local f = parse_forces(read_hash(forces_key))
  if f then return f end
  discard(forces_key, 'the manual settings')
  return parse_forces({})
end

local forces = load_forces()

-- A circuit's setting that agrees with the guard's is kept for a time, so that an
-- instance cannot put back the one that it replaced.
local function matters(s)
  return s.stamp > forces.all.stamp and (s.force ~= forces.all.force or now - s.stamp < FORCES_LIFE)
end

-- restore takes the settings that are later than those here, and returns whether there were any.
local function restore(ledger)
  local any = false
  local function later(theirs, ours)
    local s = {force = theirs.force, stamp = tonumber(theirs.stamp)}
    if matters(s) and (not ours or s.stamp > ours.stamp) then
      any = true
      return s
    end
    return ours
  end
  forces.all = later(ledger.all, forces.all)
  for key, s in pairs(ledger.circuits or {}) do forces.circuits[key] = later(s, forces.circuits[key]) end
  return any
end

-- The guard's setting gets an earlier stamp than the exceptions that come with it.
local function force(change, stamp)
  if change.all then forces.all, forces.wiped = {force = change.all, stamp = stamp - 1}, stamp - 1 end
  for _, c in ipairs(change.circuits or {}) do
    forces.circuits[c.key] = {force = c.force, stamp = stamp}
    redis.call('DEL', KEYS[c.slot])
    save(KEYS[c.slot], closed_since(stamp))
    expire(KEYS[c.slot], FORCES_LIFE) -- for instances that are open and at rest
    log_change(c.key)
  end
end

local function save_forces()
  local function text(s) return s.force .. ':' .. int(s.stamp) end
  redis.call('DEL', forces_key)
  redis.call('HSET', forces_key, 'stamp', int(forces.stamp), 'wiped', int(forces.wiped), 'all', text(forces.all))
  for key, s in pairs(forces.circuits) do
    if matters(s) then redis.call('HSET', forces_key, 'circuit:' .. key, text(s)) else forces.circuits[key] = nil end
  end
  publish('')
end

local restored = writing and req.restore and restore(req.restore)
if restored or (writing and req.change) then
  forces.stamp = math.max(now, forces.stamp, req.ledger_stamp, cursor) + 2
  if req.change then force(req.change, forces.stamp) end
  save_forces()
end
if forces.stamp > 0 then expire(forces_key, FORCES_LIFE) end
if forces.stamp ~= req.ledger_stamp then
  local function shown(s) return {force = s.force, stamp = int(s.stamp)} end
  reply.ledger = {stamp = int(forces.stamp), all = shown(forces.all)}
  for key, s in pairs(forces.circuits) do
    reply.ledger.circuits = reply.ledger.circuits or {}
    reply.ledger.circuits[key] = shown(s)
  end
end

-- Circuits ------------------------------------------------------------------

-- bound keeps a running period from outlasting its length if the clock is set
-- back, or Reset if that is shortened. It returns whether it had to.
local function bound(c)
  if now >= c.ends then return false end
  local length = c.ends - c.opened
  if not rule.alert and rule.reset > 0 then length = math.min(length, rule.reset) end
  local opened = math.min(c.opened, now)
  if opened + length == c.ends then return false end
  c.opened, c.ends, c.leases = opened, opened + length, {}
  return true
end

-- load_circuit also applies what time alone has changed.
local function load_circuit(e)
  local hash = read_hash(KEYS[e.slot])
  local c = parse_circuit(hash)
  if not c and (not hash or next(hash)) then discard(KEYS[e.slot], 'the state of the circuit', e.key) end
  if not c or c.epoch < forces.wiped then return closed_since(forces.wiped) end
  if bound(c) then
    save(KEYS[e.slot], c)
    announce(e.key)
  end
  if rule.alert and c.ends > 0 and now >= c.ends then return closed_since(c.ends) end
  c.buckets = keep(c.buckets, function(b) return now - b.start < rule.window end)
  c.leases = keep(c.leases, function(l) return now < l.expires end)
  return c
end

local function closed(c) return closed_since(math.max(now, c.epoch + 1)) end

local function opened(c, length, cause, prober)
  local o = closed_since(c.epoch)
  o.opened, o.ends, o.cause, o.prober = now, now + length, string.sub(cause or '', 1, 200), prober
  return o
end

local function several_failed(c) return #c.buckets > 0 and c.other_failed >= c.buckets[1].start end

local function several_in_run(c) return c.run > 0 and c.other_failed >= c.run_start end

-- Successes arrive late, and end only the part of the run that came before them.
local function end_run(c, at)
  if at < c.run_start and c.run_start <= now then return end
  c.run_times = keep(c.run_times, function(t) return at < t and t <= now end)
  c.run, c.run_start = #c.run_times, c.run_times[1] or 0
end

local function extend_run(c, failures)
  if c.run == 0 or (rule.alert and now - c.run_start >= rule.window) then
    c.run, c.run_start, c.run_times = 0, now, {}
  end
  for _ = 1, math.min(failures, MAX_RUN_TIMES) do table.insert(c.run_times, now) end
  while #c.run_times > MAX_RUN_TIMES do table.remove(c.run_times, 1) end
  c.run = c.run + failures
  return c.run - failures < rule.long_run and c.run >= rule.long_run
end

-- tally counts outcomes, and returns whether the run has just become long.
local function tally(c, e)
  local last = c.buckets[#c.buckets]
  if not last or now - last.start >= rule.bucket then
    last = {start = now, calls = 0, failures = 0}
    table.insert(c.buckets, last)
  end
  last.calls, last.failures = last.calls + e.successes + e.failures, last.failures + e.failures
  if e.failures > 0 then
    -- The last two instances to fail are enough to tell one from several.
    if c.failer ~= req.instance then c.failer, c.other_failed = req.instance, c.failed end
    c.failed = now
  end
  if e.successes > 0 then end_run(c, now - e.success_age) end
  return e.run > 0 and extend_run(c, e.run)
end

local function withdraw_failures(c)
  if c.failer ~= req.instance or several_failed(c) then return end
  for _, b in ipairs(c.buckets) do b.calls, b.failures = b.calls - b.failures, 0 end
  c.failer, c.failed, c.other_failed = '', 0, 0
end

-- while_closed and while_open apply an entry. They return the circuit if there
-- is something to save, and then the way to tell the fleet, if it should know.

local function while_closed(c, e)
  local current = e.epoch < 0 or c.epoch <= e.epoch
  if current and e.open_for then return opened(c, e.open_for, e.cause, ''), announce end
  if (current or rule.alert) and e.successes + e.failures > 0 then
    if e.recovered then withdraw_failures(c) end
    return c, tally(c, e) and announce
  end
end

-- The instance whose probe failed lets the others go first: the fault may be its own.
local function probing_starts(c)
  return c.ends + (c.prober == req.instance and math.min(rule.reset / 10, SECOND) or 0)
end

local function full(c) return #c.leases > 0 and c.passed + #c.leases >= rule.probes end

local function period(c) return math.max(c.opened, 1) end

local function while_open(c, e)
  if e.proven and now - (e.proof_age or 0) >= (rule.alert and c.opened or c.ends) then return closed(c), announce end
  if rule.alert then return nil end
  local tell
  for _, name in ipairs(e.claims or {}) do
    if now >= probing_starts(c) and not full(c) then table.insert(c.leases, {name = name, expires = now + rule.lease}) end
  end
  for _, v in ipairs(e.verdicts or {}) do
    local held = #c.leases
    c.leases = keep(c.leases, function(l) return l.name ~= v.lease end)
    -- A freed lease is left to the polls: under a run of 429s there is one for each call.
    if #c.leases < held and v.outcome == 'neither' then tell = log_change end
    -- A late answer still counts, or a vendor slower than the lease could never recover.
    if v.period == period(c) and v.outcome == 'failure' then
      return opened(c, rule.reset, v.cause, req.instance), announce
    elseif v.period == period(c) and v.outcome == 'success' then
      c.passed = c.passed + 1
      if c.passed >= rule.probes then return closed(c), announce end
    end
  end
  if e.claims or e.verdicts then return c, tell end
end

local function closed_view(c)
  local calls, failures = 0, 0
  for _, b in ipairs(c.buckets) do calls, failures = calls + b.calls, failures + b.failures end
  return {
    epoch = int(c.epoch), calls = int(calls), failures = int(failures),
    run = int(c.run), run_age = int(c.run > 0 and math.max(now - c.run_start, 0) or 0),
    several_failed = several_failed(c), several_in_run = several_in_run(c),
  }
end

local function open_view(c, e)
  local granted, held, free = 0, {}, math.huge
  for _, l in ipairs(c.leases) do held[l.name], free = true, math.min(free, l.expires) end
  while e.claims and held[e.claims[granted + 1] or ''] do granted = granted + 1 end
  return {
    epoch = int(c.epoch), period = int(period(c)), length = int(c.ends - c.opened), remaining = int(c.ends - now),
    cause = c.cause, busy = int(math.max(probing_starts(c), full(c) and free or now) - now), granted = int(granted),
  }
end

for _, e in ipairs(req.entries or {}) do
  local c = load_circuit(e)
  if writing then
    local changed, tell = (c.ends == 0 and while_closed or while_open)(c, e)
    if changed then
      c = changed
      save(KEYS[e.slot], c)
    end
    if tell then tell(e.key) end
  end
  report('views', c.ends == 0 and closed_view(c) or open_view(c, e))
end

reply.cursor = int(cursor)
return cjson.encode(reply)
