-- Lets the sender's attempts start, in order, for as long as the limit allows.

-- An attempt that must wait for the rate is given its time now, so none of the rate is lost to
-- round trips. An instance books little ahead, so they take turns.
local wants, starts, booked = req.wants or {}, {}, req.booked_cost
for i, want in ipairs(wants) do
  reply.denial = place_denial(want, req.held + #starts)
  if reply.denial == 'place' then line_up(want) end
  if reply.denial then break end
  local at = now
  if meter and want.cost > 0 then
    at = meter.start(want.cost)
    local far = at > now + req.ahead
    if far then booked = booked + want.cost end
    if at > now + want.patience or (far and (i > 1 or req.booked_cost > 0) and booked > meter.bookable) then
      reply.denial = 'rate'
      break
    end
    meter.take(at, want.cost)
  end
  starts[i] = int(at)
end

local lease = renew(req.held + #starts, req.held + (reply.denial == 'place' and #wants or #starts))
local life = math.min(meter and meter.finish() or 0, HORIZON) + MINUTE
reply.starts, reply.others, reply.born = table.concat(starts, ' '), int(others), int(limit.born)

local text = cjson.encode(reply)
call('SET', receipt_key, table.concat({int(req.serial), int(limit.born), lease, text}, ' '), 'PX', int(2 * LEASE_LIFE / 1000))
save_fields(FIELDS, limit_key, limit)
expire(limit_key, life)
return text
