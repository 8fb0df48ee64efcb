-- Decides when a closed circuit opens.

local RECOUNT_LIFE = SECOND -- how long a recount's figure for calls under way is believed

-- trips is breaker.Rule.Trips for a fleet, which one instance must not be able to
-- open: the fault may be its own, and it has a breaker of its own.
local function trips(c, under_way)
  if riding_out(c) then return false end
  if outlasted(c) and c.run >= math.min(rule.min, rule.run > 0 and rule.run or rule.min) and several_in_run(c) then return true end
  if rule.run > 0 and c.run >= rule.run and several_in_run(c) then
    if rule.alert then return now - c.run_start < rule.window end
    if c.run >= under_way then return true end
  end
  local calls, failures = 0, 0
  for _, b in ipairs(c.buckets) do calls, failures = calls + b.calls, failures + b.failures end
  if rule.rate == 0 or calls < rule.min or not several_failed(c) then return false end
  -- An instance that has failed a lot counts for no more than the others together.
  local largest = largest_share(c)
  local excess = largest >= rule.min and math.max(2 * largest - failures, 0) or 0
  return failures > excess and (failures - excess) / (calls - excess + under_way) >= rule.rate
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

  local news
  if answers then c.under_way = math.max(c.under_way + added, 0) end
  if counts then
    if e.recovered and c.failer == req.instance and not several_failed(c) then forget_failures(c) end
    news = tally(c, e)
  end
  if due and trips(c, c.under_way) then
    local o = opened(c, rule.alert and c.run_start + rule.window - now or rule.first_reset, c.cause)
    if largest_share(c) == 1 then o.widespread = o.opened end
    return o, announce
  elseif due then
    c.verdict_due = 0
  elseif counts and e.failures > 0 and c.verdict_due == 0 and trips(c, recounting(c) and c.under_way or 0) then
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
