-- Counts the outcomes of a closed circuit.

local MAX_RUN_TIMES = 32
local SHARES_PER_BUCKET = 2
local TRAITS, SUBJECT = 12, 3 -- how many a request has, and which is its subject
local OUTAGE_RUN = 4 -- failures in a row that look like an outage

local function several_failed(c) return #c.buckets > 0 and c.other_failed >= c.buckets[1].start end

local function several_in_run(c) return c.run > 0 and c.other_failed >= c.run_start end

-- outlasted says that the run has gone on for longer than calls are held. The margin is
-- for successes that ended just after the outage began.
local function outlasted(c) return c.hold > 0 and now - c.run_start >= 0.9 * c.hold end

-- riding_out says that a vendor that was well looks down, and may yet come back in time.
local function riding_out(c)
  return c.run >= OUTAGE_RUN and c.hold > 0 and not outlasted(c) and now - c.succeeded < rule.window
end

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

-- largest_share returns the most failures that one instance has had.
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

-- A kind has a digest for each trait of a request, or 0 where requests differ in it.

-- note_success keeps the kind of the last successes, and for each trait when a request that
-- differed in it last succeeded.
local function note_success(c, kind, at)
  for i = 1, TRAITS do
    local trait, before = kind[i] or 0, c.well[i]
    c.unlike[i] = before and before ~= trait and c.succeeded or c.unlike[i] or 0
    c.well[i] = trait
  end
  c.succeeded, c.failing = math.max(math.min(c.succeeded, now), at), {}
end

-- note_failure keeps what the failures since the last success have in common. Successes do not
-- tell their subject, so a few subjects that fail never speak for the rest.
local function note_failure(c, kind)
  for i = 1, TRAITS do
    local trait, before = kind[i] or 0, c.failing[i]
    c.failing[i] = before and before ~= trait and i ~= SUBJECT and 0 or trait
  end
end

-- only_a_part says that the failures are no reason to stop all calls, since unlike ones have been succeeding.
local function only_a_part(c)
  for i, trait in ipairs(c.failing) do
    if trait ~= 0 and now - (c.well[i] == trait and c.unlike[i] or c.succeeded) < rule.window then return true end
  end
end

-- tally counts outcomes, and returns whether the run has just become long.
local function tally(c, e)
  local last = c.buckets[#c.buckets]
  if not last or now - last.start >= rule.bucket then
    last = {start = now, calls = 0, failures = 0}
    table.insert(c.buckets, last)
  end
  if e.successes > 0 then
    note_success(c, e.success_kind or {}, now - e.success_age)
    end_run(c, now - e.success_age)
  end
  if e.failures > 0 then note_failure(c, e.failure_kind or {}) end
  if only_a_part(c) then e.failures, e.run = 0, 0 end
  -- The failures of a short outage must not open the circuit once it is over.
  local rated = e.hold > 0 and riding_out(c) and 0 or e.failures
  last.calls, last.failures = last.calls + e.successes + rated, last.failures + rated
  if e.failures > 0 then
    -- The last two instances to fail are enough to tell one from several.
    if c.failer ~= req.instance then c.failer, c.other_failed = req.instance, c.failed end
    c.failed, c.cause, c.hold = now, short(e.cause), e.hold
    add_share(c, last.start, rated)
  end
  local long = e.run > 0 and extend_run(c, e.run)
  -- A call that was held had been failing for a time before it ended.
  if e.run > 0 and e.hold > 0 then
    c.run_start = math.min(c.run_start, math.max(now - e.failing_for, c.succeeded))
  end
  return long
end

local function forget_failures(c)
  for _, b in ipairs(c.buckets) do b.calls, b.failures = b.calls - b.failures, 0 end
  c.failer, c.failed, c.other_failed, c.shares = '', 0, 0, {}
  c.run, c.run_start, c.run_times = 0, 0, {}
end
