-- The concurrency of a shared limit.

local LEASE_LIFE = 5 * SECOND
local NEXT_LIFE = 0.3 * SECOND -- well over the time between the questions of the next in line
-- The columns of a lease, after its expiry. Only earlier releases fill the first two.
local OLD_INSTANCES, OLD_DEMAND, HELD = 2, 3, 5

local expires = math.ceil((now + LEASE_LIFE) / SECOND) * SECOND
limit.leases = unexpired(limit.leases, expires)
old_lease = tonumber(receipt_born) == limit.born and LEASES.parse(old_lease)
if old_lease then add_lease(limit.leases, -1, old_lease[1]) end

-- A new record may stand for one that was lost, with places that are still in use.
reply.new = fleet.born <= now and now < fleet.born + GRACE

local others = sum(limit.leases, HELD)
if limit.next == req.sender or math.abs(limit.next_until - now) > NEXT_LIFE or now >= limit.next_until then limit.next = '' end

-- place_denial returns why the sender may not hold one more place than it does, if it may not.
local function place_denial(want, held)
  if req.concurrency == 0 then return nil end
  local free = req.concurrency - others - held
  -- An instance would otherwise pass its places from one of its attempts to the next for ever.
  -- It gives way only to a clearly longer wait, since a place is idle until it is asked for.
  if limit.next ~= '' and now - limit.next_since > 1.25 * want.waited + 0.02 * SECOND then free = free - 1 end
  if free <= 0 then return 'place' end
  if reply.new and held >= req.sure_places then return 'recovering' end
end

-- line_up makes an attempt that has no place the next in line, unless another has waited longer.
local function line_up(want)
  if reply.new or want.patience <= req.ahead then return end -- it may not be able to take the place
  if limit.next == '' or now - want.waited < limit.next_since then
    limit.next, limit.next_since, limit.next_until = req.sender, now - want.waited, now + NEXT_LIFE
    reply.next_in_line = true
  end
end

-- renew records the sender's places, and returns its lease as text.
local function renew(held, wanted)
  local lease = {expires, 0, 0, 0, 0}
  if req.concurrency > 0 then lease = {expires, 0, 0, wanted, held} end
  local text = LEASES.show({lease})
  if lease[4] > 0 then add_lease(limit.leases, 1, lease) end
  return text
end
