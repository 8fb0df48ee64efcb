-- The rate of a shared limit, as a bucket or as a quota. Each returns a meter:
--   start(cost)     when there is room for cost
--   take(at, cost)  counts it
--   bookable        how much an instance may book ahead, if that is more than one attempt
--   finish()        fills in the reply, and returns how long the record matters

-- own_rate leaves instances of earlier releases a part of the rate, by their number. They book
-- in a calendar of their own, at the lowest rate that its fields have named lately.
local function own_rate()
  if sum(limit.leases, OLD_DEMAND) == 0 then return req.rate end
  local old = math.max(sum(limit.leases, OLD_INSTANCES), 1)
  local theirs = req.rate * old / (old + instances)
  local spacing = int(math.min(math.ceil(1000 * SECOND / theirs), 1e15))
  if (read('HMGET', limit_key, 'spacing') or {})[1] ~= spacing then
    call('HSET', limit_key, 'spacing', spacing, 'origin', int(now), 'first', '0', 'cells', '')
  end
  call('HSET', limit_key, 'confirmed', int(now))
  return req.rate - theirs
end

local function bucket()
  local rate = own_rate() / SECOND
  limit.taken = math.max(limit.taken - math.max(now - limit.taken_at, 0) * rate, 0)
  limit.taken_at = now
  return {
    start = function(cost) return now + math.ceil(math.max(limit.taken + cost - req.burst, 0) / rate) end,
    take = function(_, cost) limit.taken = limit.taken + cost end,
    bookable = 0,
    finish = function()
      reply.taken = AMOUNT.show(limit.taken)
      return limit.taken / rate
    end,
  }
end

-- A quota is counted in slots of {time of the last attempt, cost}, oldest first.
local function quota()
  local slots, total = {}, 0
  local latest = now + 2 * MINUTE -- nothing is booked so far off, unless the clock was set back

  -- count has the slot for a time hold combine(its cost, cost).
  local function count(at, cost, combine)
    if at > latest then at = now end
    if at + req.span <= now then return end
    local i, index = #slots, math.floor(at / req.slot)
    while i > 0 and math.floor(slots[i][1] / req.slot) > index do i = i - 1 end
    if i == 0 or math.floor(slots[i][1] / req.slot) < index then
      i = i + 1
      table.insert(slots, i, {at, 0})
    end
    local was = slots[i][2]
    slots[i] = {math.max(slots[i][1], at), math.min(math.max(combine(was, cost), 0), 1e15)}
    total = total + slots[i][2] - was
  end
  local function plus(a, b) return a + b end

  for _, s in ipairs(limit.spent) do
    if s[1] > latest then
      count(s[1], s[2], plus)
    elseif s[1] + req.span > now then
      slots[#slots + 1], total = s, total + s[2]
    end
  end
  for _, s in ipairs(req.known or {}) do count(s[1], s[2], math.max) end -- others put back the same
  for _, s in ipairs(req.owed or {}) do count(now + s[1], s[2], plus) end
  for _, s in ipairs(req.refunds or {}) do count(s[1], -s[2], plus) end
  return {
    start = function(cost)
      local at, excess = now, total + cost - req.rate
      for _, s in ipairs(slots) do
        if excess <= 0 then break end
        at, excess = s[1] + req.span, excess - s[2]
      end
      return at
    end,
    take = function(at, cost) count(at, cost, plus) end,
    bookable = req.rate / instances,
    finish = function()
      limit.spent = keep(slots, function(s) return s[2] > 0 end)
      reply.spent = SLOTS.show(limit.spent)
      return req.span + MINUTE
    end,
  }
end

local meter = req.rate > 0 and (req.span > 0 and quota or bucket)()
