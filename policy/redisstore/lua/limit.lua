-- Loads one shared limit, and the sender's receipt.

-- A request that the client has sent before gets the same reply. One that was overtaken does nothing.
local serial, receipt_born, old_lease, earlier = string.match(read('GET', receipt_key) or '', '^(%d+) (%d+) (%S+) (.*)$')
if serial and tonumber(serial) >= req.serial then return earlier end

local AMOUNT = {
  zero = '0',
  parse = function(text)
    local n = tonumber(text)
    if n and n >= 0 and n < 1e30 then return n end
  end,
  show = function(n) return string.format('%.9f', n) end,
}
local LEASES = rows_of(5)
-- A slot keeps its text, because to write sixty of them anew would double the script's work.
local SLOTS = list_of(function(text)
  local at, cost = string.match(text, '^(%d+):(%d+)$')
  if at and #at <= 16 and #cost <= 16 then return {tonumber(at), tonumber(cost), text} end
end, function(s) return s[3] or int(s[1]) .. ':' .. int(s[2]) end)
local FIELDS = {
  born = TIME, leases = LEASES, taken = AMOUNT, taken_at = TIME, spent = SLOTS,
  next = TEXT, next_since = TIME, next_until = TIME,
}

local limit = load(FIELDS, limit_key)
if req.born > 0 and req.born ~= limit.born then
  reply.lost = true -- the sender will come again, with what it knows
  return cjson.encode(reply)
end
