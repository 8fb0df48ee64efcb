-- Applies one request of one guard, and returns the state after it. wire.go has
-- the shape of both, and docs/redis-format.md that of the keys. Times are
-- microseconds on this server's clock.

local req = cjson.decode(ARGV[1])
local rule = req.rule
local forces_key, changes_key, receipt_key = KEYS[1], KEYS[2], KEYS[3]

local SECOND = 1e6
local MINUTE, DAY = 60 * SECOND, 86400 * SECOND
local RELEASE_LIFE = 7 * DAY -- how long a release is remembered
local RECOUNT_LIFE = SECOND -- how long its figure for calls under way is believed
local HORIZON = 370 * DAY -- beyond the longest period that a policy allows
local MAX_CHANGES = 256
local MAX_RUN_TIMES = 32
local MAX_RULES = 4
local SHARES_PER_BUCKET = 2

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

local reply = {now = int(now)}

-- Manual settings are dated by their age, which is wrong if the request was held up.
if req.settings and now > req.arrive_by then
  reply.resend = true
  return cjson.encode(reply)
end

-- Lists are made on demand, because an empty one would be encoded as an object.
local function report(list, item)
  reply[list] = reply[list] or {}
  table.insert(reply[list], item)
end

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

local function bucket(text)
  local start, calls, failures = string.match(text, '^(%d+):(%d+):(%d+)$')
  local b = {start = number(start), calls = count(calls), failures = count(failures)}
  if b.start and b.calls and b.failures and b.failures <= b.calls then return b end
end

local function lease(text)
  local name, expires = string.match(text, '^(%w+):(%d+)$')
  if number(expires) then return {name = name, expires = number(expires)} end
end

local function share(text)
  local start, instance, failures = string.match(text, '^(%d+):(%w+):(%d+)$')
  if number(start) and count(failures) then return {start = number(start), instance = instance, failures = count(failures)} end
end

local function rule_in_use(text)
  local terms, sender, used = string.match(text, '^([%w=,.]+):(%w+):(%d+)$')
  local rate, min, run, window, alert =
    string.match(terms or '', '^rate=([%d.]+),min=(%d+),run=(%d+),window=([%d.]+)s,alert=(%l+)')
  if not (rate and tonumber(rate) and tonumber(window) and number(used) and phrase(terms)) then return nil end
  return {
    terms = terms, sender = sender, used = number(used),
    rate = tonumber(rate), min = tonumber(min), run = tonumber(run), window = tonumber(window) * SECOND, alert = alert == 'true',
  }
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
local TIMES = list_of(number, int)
local LEASES = list_of(lease, function(l) return l.name .. ':' .. int(l.expires) end)
local FIELDS = {
  epoch = TIME, opened = TIME, ends = TIME, cause = TEXT,
  passed = COUNT, leases = LEASES, widespread = TIME, spared = TIMES, spared_leases = LEASES,
  buckets = list_of(bucket, function(b) return int(b.start) .. ':' .. int(b.calls) .. ':' .. int(b.failures) end),
  shares = list_of(share, function(s) return int(s.start) .. ':' .. s.instance .. ':' .. int(s.failures) end),
  run = COUNT, run_start = TIME, run_times = TIMES,
  failer = TEXT, failed = TIME, other_failed = TIME,
  rules = list_of(rule_in_use, function(r) return r.terms .. ':' .. r.sender .. ':' .. int(r.used) end),
  recount = TIME, verdict_due = TIME, under_way = COUNT,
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

-- Writing -------------------------------------------------------------------

-- may_write must come before any write. It is false for a request that the client
-- has sent before, and if Redis refuses writes: the reply is then still of use.
local writable
local function may_write()
  if writable == nil then
    writable = req.serial > (number(read('GET', receipt_key)) or 0)
    if writable then
      local _, err = try('SET', receipt_key, int(req.serial), 'PX', int(MINUTE / 1000))
      writable, reply.write_error = not err, err
    end
  end
  return writable
end

if req.writes then may_write() end

local function expire(key, after) call('PEXPIRE', key, int(after / 1000)) end

local function discard(key, what, circuit)
  if not may_write() then return end
  call('DEL', key)
  report('unreadable', {what = what, key = circuit})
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
  local changed = call('ZRANGEBYSCORE', changes_key, '(' .. int(req.cursor), '+inf')
  if #changed >= MAX_CHANGES then
    reply.all_changed = true
  elseif #changed > 0 then
    reply.changed = changed
  end
elseif cursor < req.cursor then
  reply.all_changed = true -- the data was lost, or an older copy took over
end

-- A user who may not publish still has the polls.
local function publish(suffix)
  local _, err = try('PUBLISH', req.channel, req.sender .. ' ' .. req.name .. suffix)
  reply.publish_error = err
end

local function log_change(key)
  cursor = math.max(now, cursor + 1)
  call('ZADD', changes_key, int(cursor), key)
  call('ZREMRANGEBYRANK', changes_key, 0, -MAX_CHANGES - 1)
  expire(changes_key, DAY)
end

local function announce(key)
  log_change(key)
  publish(' ' .. key)
end

local function longest_window(c)
  local window = rule.window
  for _, r in ipairs(c.rules) do window = math.max(window, r.window) end
  return window
end

local function save(key, c)
  local flat = {}
  for name, field in pairs(FIELDS) do
    table.insert(flat, name)
    table.insert(flat, field.show(c[name]))
  end
  call('HSET', key, unpack(flat))
  local life = longest_window(c) + MINUTE
  if c.ends > 0 or c.run > 0 then life = life + math.max(c.ends - now, 0) + DAY end
  expire(key, life)
end

-- Manual control ------------------------------------------------------------

-- load_forces reads only the stamps if the sender has the rest.
local function load_forces()
  if req.manual_stamp > 0 and not (req.settings or req.restore) then
    local known = read('HMGET', forces_key, 'stamp', 'wiped')
    local wiped = known and number(known[2] or '0')
    if wiped and number(known[1]) == req.manual_stamp then return {stamp = req.manual_stamp, wiped = wiped} end
  end
  local f = parse_forces(read_hash(forces_key))
  if f then return f end
  discard(forces_key, 'the manual settings')
  return parse_forces({})
end

local forces = load_forces()

local function any_forced()
  if not forces.all then return req.forced end
  for _, s in pairs(forces.circuits) do
    if s.force ~= 'released' then return true end
  end
  return forces.all.force ~= 'released'
end

-- A circuit's setting that agrees with the guard's is kept for a time, so that an
-- instance cannot put back the one that it replaced.
local function matters(s)
  return s.stamp > forces.all.stamp and (s.force ~= forces.all.force or now - s.stamp < RELEASE_LIFE)
end

-- restore takes the settings that are later than those here, and returns whether there were any.
local function restore(log)
  local any = false
  local function later(theirs, ours)
    local s = {force = theirs.force, stamp = tonumber(theirs.stamp)}
    if matters(s) and (not ours or s.stamp > ours.stamp) then
      any = true
      return s
    end
    return ours
  end
  forces.all = later(log.all, forces.all)
  for key, s in pairs(log.circuits or {}) do forces.circuits[key] = later(s, forces.circuits[key]) end
  return any
end

-- set applies a setting unless a later one covers it, and returns whether it did.
-- The circuits that it covers start again at epoch.
local function set(s, epoch)
  local made = now - s.age
  -- A stamp in the future is from before the clock was set back.
  local function later(other) return made < other.stamp and other.stamp <= now end
  local replaced = s.key and forces.circuits[s.key] or forces.all
  if later(replaced) or later(forces.all) then return false end
  local new = {force = s.force, stamp = math.max(made, replaced.stamp + 1, forces.all.stamp + 1)}
  if s.key then
    forces.circuits[s.key] = new
    call('DEL', KEYS[s.slot])
    save(KEYS[s.slot], closed_since(epoch))
    expire(KEYS[s.slot], RELEASE_LIFE) -- for instances that are open and at rest
    log_change(s.key)
  else
    for _, other in pairs(forces.circuits) do
      if not later(other) then new.stamp = math.max(new.stamp, other.stamp + 1) end
    end
    forces.all, forces.wiped = new, epoch
  end
  return true
end

-- save_forces leaves the key with no expiry.
local function save_forces()
  local function text(s) return s.force .. ':' .. int(s.stamp) end
  call('HSET', forces_key, 'stamp', int(forces.stamp)) -- if HSET is forbidden, fail before the DEL
  call('DEL', forces_key)
  call('HSET', forces_key, 'stamp', int(forces.stamp), 'wiped', int(forces.wiped), 'all', text(forces.all))
  for key, s in pairs(forces.circuits) do
    if matters(s) then call('HSET', forces_key, 'circuit:' .. key, text(s)) else forces.circuits[key] = nil end
  end
end

if (req.restore or req.settings) and may_write() then
  local stamp = math.max(now, forces.stamp, req.manual_stamp, cursor) + 1
  local changed = req.restore and restore(req.restore)
  for _, s in ipairs(req.settings or {}) do changed = set(s, stamp) or changed end
  if changed then
    forces.stamp = stamp
    save_forces()
    publish('')
  end
end

-- A key that expires can also be evicted, so one that forces anything must not.
-- The first release gives it an expiry at each read, and its ACL lacks PERSIST.
if any_forced() then
  if not try('PERSIST', forces_key) and forces.all and may_write() then save_forces() end
elseif forces.stamp > 0 then
  try('PEXPIRE', forces_key, int(RELEASE_LIFE / 1000))
end

if forces.stamp ~= req.manual_stamp or req.restore or req.settings then
  local function shown(s) return {force = s.force, stamp = int(s.stamp)} end
  reply.manual = {stamp = int(forces.stamp), all = shown(forces.all)}
  for key, s in pairs(forces.circuits) do
    reply.manual.circuits = reply.manual.circuits or {}
    reply.manual.circuits[key] = shown(s)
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
  if bound(c) and may_write() then
    save(KEYS[e.slot], c)
    announce(e.key)
  end
  if rule.alert and c.ends > 0 and now >= c.ends then return closed_since(c.ends) end
  c.rules = keep(c.rules, function(r) return now - r.used < r.window end)
  local window = longest_window(c)
  local function unexpired(l) return now < l.expires end
  c.buckets = keep(c.buckets, function(b) return now - b.start < window end)
  c.leases, c.spared_leases = keep(c.leases, unexpired), keep(c.spared_leases, unexpired)
  -- The first release opens and closes circuits without clearing the fields that it does not know.
  c.shares = keep(c.shares, function(s) return c.buckets[1] and s.start >= c.buckets[1].start end)
  if #c.buckets == 0 then c.verdict_due = 0 end
  if #c.spared ~= 4 or c.spared[1] ~= c.opened then c.spared, c.spared_leases = {}, {} end
  return c
end

local function closed(c) return closed_since(math.max(now, c.epoch + 1)) end

local function opened(c, length, cause)
  local o = closed_since(c.epoch)
  o.opened, o.ends, o.cause = now, now + length, cause
  return o
end

local function short(cause) return string.sub(cause or '', 1, 200) end

-- Counting ------------------------------------------------------------------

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

-- add_share notes the sender's part in a bucket's failures. Only the largest parts are kept.
local function add_share(c, start, failures)
  local kept, smallest = 0, nil
  for _, s in ipairs(c.shares) do
    if s.start == start and s.instance == req.instance then
      s.failures = s.failures + failures
      return
    elseif s.start == start then
      kept = kept + 1
      if not smallest or s.failures < smallest.failures then smallest = s end
    end
  end
  if kept < SHARES_PER_BUCKET then
    table.insert(c.shares, {start = start, instance = req.instance, failures = failures})
  else
    smallest.instance, smallest.failures = req.instance, failures
  end
end

-- largest_share returns the most failures that one instance has had within window.
local function largest_share(c, window)
  local sums, largest = {}, 0
  for _, s in ipairs(c.shares) do
    if now - s.start < window then
      sums[s.instance] = (sums[s.instance] or 0) + s.failures
      largest = math.max(largest, sums[s.instance])
    end
  end
  return largest
end

-- note_rule lists the sender's rule in place of any that it had before, and returns
-- whether that starts a disagreement.
local function note_rule(c)
  local known = #keep(c.rules, function(r) return r.terms == rule.terms end) > 0
  c.rules = keep(c.rules, function(r) return r.terms ~= rule.terms and r.sender ~= req.sender end)
  table.insert(c.rules, rule_in_use(rule.terms .. ':' .. req.sender .. ':' .. int(now)))
  if #c.rules > MAX_RULES then table.remove(c.rules, 1) end
  return not known and #c.rules > 1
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
    c.failed, c.cause = now, short(e.cause)
    add_share(c, last.start, e.failures)
  end
  if e.successes > 0 then end_run(c, now - e.success_age) end
  return e.run > 0 and extend_run(c, e.run)
end

local function withdraw_failures(c)
  if c.failer ~= req.instance or several_failed(c) then return end
  for _, b in ipairs(c.buckets) do b.calls, b.failures = b.calls - b.failures, 0 end
  c.failer, c.failed, c.other_failed, c.shares = '', 0, 0, {}
end

-- Opening -------------------------------------------------------------------

-- trips is breaker.Rule.Trips for a fleet, which one instance must not be able to
-- open: the fault may be its own, and it has a breaker of its own.
local function trips(c, r, under_way)
  if r.run > 0 and c.run >= r.run and several_in_run(c) then
    if r.alert then return now - c.run_start < r.window end
    if c.run >= under_way then return true end
  end
  local calls, failures = 0, 0
  for _, b in ipairs(c.buckets) do
    if now - b.start < r.window then calls, failures = calls + b.calls, failures + b.failures end
  end
  if r.rate == 0 or calls < r.min or not several_failed(c) then return false end
  -- An instance that has failed a lot counts for no more than the others together.
  local largest = largest_share(c, r.window)
  local excess = largest >= r.min and math.max(2 * largest - failures, 0) or 0
  return failures > excess and (failures - excess) / (calls - excess + under_way) >= r.rate
end

local function all_rules_trip(c, under_way)
  for _, r in ipairs(c.rules) do
    if not trips(c, r, under_way) then return false end
  end
  return #c.rules > 0
end

local function recounting(c) return c.verdict_due > 0 or (c.recount <= now and now - c.recount < RECOUNT_LIFE) end

-- while_closed and while_open apply an entry. They return the circuit if there
-- is something to save, and then the way to tell the fleet, if it should know.

-- Failures are stored at once and successes later, so a tally that trips is not
-- believed. It starts a recount: instances hand in the successes that they hold and
-- say how many calls they have under way. The verdict comes after that.
local function while_closed(c, e)
  local counts = e.successes + e.failures > 0 and (e.epoch < 0 or c.epoch <= e.epoch or rule.alert)
  local answered = e.recount == c.recount
  local added = e.under_way - (answered and e.declared or 0)
  local answers = recounting(c) and (not answered or added ~= 0)
  local due = c.verdict_due > 0 and (now >= c.verdict_due or (e.judge and answered))
  if not (rule.on and (counts or answers or due) and may_write()) then return nil end

  local news = note_rule(c)
  if answers then c.under_way = math.max(c.under_way + added, 0) end
  if counts then
    if e.recovered then withdraw_failures(c) end
    news = tally(c, e) or news
  end
  if due and all_rules_trip(c, c.under_way) then
    local o = opened(c, rule.alert and c.run_start + rule.window - now or rule.reset, c.cause)
    if largest_share(c, rule.window) == 1 then o.widespread = o.opened end
    return o, announce
  elseif due then
    c.verdict_due = 0
  elseif counts and e.failures > 0 and c.verdict_due == 0 and all_rules_trip(c, recounting(c) and c.under_way or 0) then
    c.recount, c.verdict_due, c.under_way = math.max(now, c.recount + 1), now + req.recount_for, e.under_way
    news = true
  end
  return c, news and announce
end

local function closed_view(c)
  local view = {epoch = int(c.epoch), in_run = c.run > 0}
  if recounting(c) then view.recount = int(c.recount) end
  if c.verdict_due > 0 then view.verdict_in = int(math.max(math.min(c.verdict_due - now, req.recount_for), 1)) end
  for _, r in ipairs(c.rules) do
    if r.terms ~= rule.terms and r.sender ~= req.sender then view.other_rule, view.other_rule_age = r.terms, int(now - r.used) end
  end
  return view
end

-- Probing -------------------------------------------------------------------

-- A probe may fail because of its own instance. So the period that it starts spares
-- the instances whose last failure is older than the prober's was: they stay in the
-- period that has ended, with leases of their own.

local function is_spared(c, e) return #c.spared > 0 and e.last_failure < c.spared[4] end

-- period_of returns the start and the end of the sender's period, and the field with its leases.
local function period_of(c, e)
  if is_spared(c, e) then return c.spared[2], c.spared[3], 'spared_leases' end
  return c.opened, c.ends, 'leases'
end

local function period_name(start) return math.max(start, 1) end

local function probe_failed(c, e, cause)
  local o = now >= c.ends and opened(c, rule.reset, short(cause)) or c
  -- If each failure came from a different instance, having had one says nothing of the prober.
  local widespread = c.widespread > 0 and c.widespread == c.opened
  local bar = widespread and e.last_failure == 1 and 0 or e.last_failure
  o.spared = {o.opened, c.spared[2] or c.opened, c.spared[3] or c.ends, bar}
  o.spared_leases, o.passed = c.spared_leases, 0
  if bar == 0 then o.spared, o.spared_leases = {}, {} end
  e.last_failure = o.opened
  return o
end

local function full(c, leases) return #leases > 0 and c.passed + #leases >= rule.probes end

local function while_open(c, e)
  if not ((e.proven or e.claims or e.verdicts) and may_write()) then return nil end
  local start, ends, leases = period_of(c, e)
  if e.proven and now - (e.proof_age or 0) >= (rule.alert and start or ends) then return closed(c), announce end
  if rule.alert then return nil end
  local tell
  for _, name in ipairs(e.claims or {}) do
    if now >= ends and not full(c, c[leases]) then table.insert(c[leases], {name = name, expires = now + rule.lease}) end
  end
  for _, v in ipairs(e.verdicts or {}) do
    local held = #c.leases + #c.spared_leases
    local function other(l) return l.name ~= v.lease end
    c.leases, c.spared_leases = keep(c.leases, other), keep(c.spared_leases, other)
    -- A freed lease is left to the polls: under a run of 429s there is one for each call.
    if #c.leases + #c.spared_leases < held then tell = log_change end
    -- A late answer still counts, or a vendor slower than the lease could never recover.
    local counts = v.period == period_name(start) or v.period == period_name(c.opened)
    if counts and v.outcome == 'failure' then
      return probe_failed(c, e, v.cause), announce
    elseif counts and v.outcome == 'success' then
      c.passed = c.passed + 1
      if c.passed >= rule.probes then return closed(c), announce end
    end
  end
  if e.claims or e.verdicts then return c, tell end
end

local function open_view(c, e)
  local start, ends, leases = period_of(c, e)
  local granted, held, free = 0, {}, math.huge
  for _, l in ipairs(c[leases]) do held[l.name], free = true, math.min(free, l.expires) end
  while e.claims and held[e.claims[granted + 1] or ''] do granted = granted + 1 end
  return {
    epoch = int(c.epoch), period = int(period_name(start)), length = int(ends - start), remaining = int(ends - now),
    cause = c.cause, busy = int(math.max(ends, full(c, c[leases]) and free or now) - now), granted = int(granted),
  }
end

-- The request's circuits ------------------------------------------------------

for _, e in ipairs(req.entries or {}) do
  local c = load_circuit(e)
  local changed, tell = (c.ends == 0 and while_closed or while_open)(c, e)
  if changed then
    c = changed
    save(KEYS[e.slot], c)
  end
  if tell then tell(e.key) end
  report('views', c.ends == 0 and closed_view(c) or open_view(c, e))
end

reply.cursor = int(cursor)
return cjson.encode(reply)
