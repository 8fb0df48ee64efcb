-- Decides when a closed circuit opens.

local MAX_RULES = 4
local RECOUNT_LIFE = SECOND -- how long a recount's figure for calls under way is believed

-- trips is breaker.Rule.Trips for a fleet, which one instance must not be able to
-- open: the fault may be its own, and it has a breaker of its own.
local function trips(c, r, under_way)
  if riding_out(c) then return false end
  if outlasted(c) and c.run >= math.min(r.min, r.run > 0 and r.run or r.min) and several_in_run(c) then return true end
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

-- note_rule lists the sender's rule in place of any that it had before.
local function note_rule(c)
  c.rules = keep(c.rules, function(r) return r.terms ~= rule.terms and r.sender ~= req.sender end)
  table.insert(c.rules, rule_in_use(rule.terms .. ':' .. req.sender .. ':' .. int(now)))
  if #c.rules > MAX_RULES then table.remove(c.rules, 1) end
end

-- all_trip keeps a rule that is stricter on some instances from opening the others.
local function all_trip(c, under_way)
  return #keep(c.rules, function(r) return trips(c, r, under_way) end) == math.max(#c.rules, 1)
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

  note_rule(c)
  local news
  if answers then c.under_way = math.max(c.under_way + added, 0) end
  if counts then
    if e.recovered and c.failer == req.instance and not several_failed(c) then forget_failures(c) end
    news = tally(c, e)
  end
  if due and all_trip(c, c.under_way) then
    local o = opened(c, rule.alert and c.run_start + rule.window - now or rule.first_reset, c.cause)
    if largest_share(c, rule.window) == 1 then o.widespread = o.opened end
    return o, announce
  elseif due then
    c.verdict_due = 0
  elseif counts and e.failures > 0 and c.verdict_due == 0 and all_trip(c, recounting(c) and c.under_way or 0) then
    c.recount, c.verdict_due, c.under_way = math.max(now, c.recount + 1), now + req.recount_for, e.under_way
    news = true
  end
  return c, news and announce
end

local function closed_view(c)
  local view = {epoch = int(c.epoch), in_run = c.run > 0}
  if recounting(c) then view.recount = int(c.recount) end
  if c.verdict_due > 0 then view.verdict_in = int(math.max(math.min(c.verdict_due - now, req.recount_for), 1)) end
  return view
end
