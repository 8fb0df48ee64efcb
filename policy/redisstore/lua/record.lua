-- The stored form of a circuit, which docs/redis-format.md describes.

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

local COUNT = {zero = '0', parse = count, show = int}
local COUNTS = list_of(count, int)
local TIMES = list_of(number, int)
local LEASES = list_of(lease, function(l) return l.name .. ':' .. int(l.expires) end)
local FIELDS = {
  epoch = TIME, opened = TIME, ends = TIME, cause = TEXT, opener = TEXT,
  passed = COUNT, leases = LEASES, widespread = TIME, spared = TIMES, spared_leases = LEASES,
  buckets = list_of(bucket, function(b) return int(b.start) .. ':' .. int(b.calls) .. ':' .. int(b.failures) end),
  shares = list_of(share, function(s) return int(s.start) .. ':' .. s.instance .. ':' .. int(s.failures) end),
  run = COUNT, run_start = TIME, run_times = TIMES,
  failer = TEXT, failed = TIME, other_failed = TIME,
  rules = list_of(rule_in_use, function(r) return r.terms .. ':' .. r.sender .. ':' .. int(r.used) end),
  recount = TIME, verdict_due = TIME, under_way = COUNT,
  succeeded = TIME, hold = TIME, well = COUNTS, unlike = TIMES, failing = COUNTS,
}

local function parse_circuit(hash) return hash and hash.epoch and parse_fields(FIELDS, hash) end

local function closed_since(epoch) return parse_circuit({epoch = int(epoch)}) end

local function longest_window(c)
  local window = rule.window
  for _, r in ipairs(c.rules) do window = math.max(window, r.window) end
  return window
end

local function save(key, c)
  save_fields(FIELDS, key, c)
  local life = longest_window(c) + MINUTE
  if c.ends > 0 or c.run > 0 then life = life + math.max(c.ends - now, 0) + DAY end
  expire(key, life)
end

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

-- load_record also applies what time alone has changed. A record from before wiped counts as absent.
local function load_record(key, name, wiped)
  local hash = read_hash(key)
  local c = parse_circuit(hash)
  if not c and (not hash or next(hash)) then discard(key, 'the state of the circuit', name) end
  if not c or c.epoch < wiped then return closed_since(wiped) end
  if bound(c) and may_write() then
    save(key, c)
    announce(name)
  end
  if rule.alert and c.ends > 0 and now >= c.ends then return closed_since(c.ends) end
  local function unexpired(l) return now < l.expires end
  c.rules = keep(c.rules, function(r) return now - r.used < r.window end)
  c.buckets = keep(c.buckets, function(b) return now - b.start < longest_window(c) end)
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
  o.opened, o.ends, o.cause, o.opener = now, now + length, cause, req.sender
  return o
end

local function short(cause) return string.sub(cause or '', 1, 200) end
