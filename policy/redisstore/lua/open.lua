-- Hands out the probes of an open circuit, and takes their results.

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
  local length = math.min(math.max(2 * (c.ends - c.opened), rule.first_reset), rule.reset)
  local o = now >= c.ends and opened(c, length, short(cause)) or c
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
    own = c.opener == req.sender,
  }
end
