-- Counts the instances that share a guard's limits. wire_limit.go has the shape of the request
-- and the reply.

local instances_key, instance_key, limit_key, receipt_key = KEYS[1], KEYS[2], KEYS[3], KEYS[4]

local LATELY = 15 * MINUTE
local GRACE = 2 * SECOND -- for every instance to notice that Redis is back

local reply = {now = int(now)}

local function rows_of(width)
  local pattern = '^' .. string.rep('(%d+):', width - 1) .. '(%d+)$'
  return list_of(function(text)
    local row = {string.match(text, pattern)}
    for i = 1, width do
      row[i] = number(row[i])
      if not row[i] then return nil end
    end
    return row
  end, function(row) return string.format(string.rep('%.0f:', width - 1) .. '%.0f', unpack(row)) end)
end

-- load returns the record at key. born tells it from one that was lost.
local function load(fields, key)
  local record = parse_fields(fields, read_hash(key))
  if not record then
    call('DEL', key)
    record, reply.unreadable = parse_fields(fields, {}), true
  end
  if record.born == 0 then record.born = now end
  return record
end

-- Leases are stored as sums, in a row for each time of expiry, so that the work does not grow
-- with the fleet. The holder's own key says what to subtract when its lease changes.

local function unexpired(rows, latest)
  return keep(rows, function(row) return now < row[1] and row[1] <= latest end)
end

local function add_lease(rows, sign, lease)
  local row = keep(rows, function(r) return r[1] == lease[1] end)[1]
  if row then
    for i = 2, #lease do row[i] = math.max(row[i] + sign * lease[i], 0) end
  elseif sign > 0 then
    table.insert(rows, lease)
  end
end

local function sum(rows, column)
  local total = 0
  for _, row in ipairs(rows) do total = total + row[column] end
  return total
end

local FLEET_FIELDS = {born = TIME, rejoin = TIME, leases = rows_of(2)}
local fleet = load(FLEET_FIELDS, instances_key)
do
  local expires = math.ceil((now + LATELY) / MINUTE) * MINUTE
  local born, old = string.match(read('GET', instance_key) or '', '^(%d+) (%d+)$')
  old = tonumber(born) == fleet.born and tonumber(old)
  fleet.leases = unexpired(fleet.leases, expires)
  local first_back = req.rejoining and math.abs(now - fleet.rejoin) > GRACE
  if first_back then fleet.rejoin = now + GRACE end
  if old ~= expires or req.leaving or first_back then
    if old then add_lease(fleet.leases, -1, {old, 1}) end
    if req.leaving then
      call('DEL', instance_key)
    else
      call('SET', instance_key, int(fleet.born) .. ' ' .. int(expires), 'PX', int((expires - now) / 1000))
      add_lease(fleet.leases, 1, {expires, 1})
    end
    save_fields(FLEET_FIELDS, instances_key, fleet)
    expire(instances_key, 7 * DAY)
  end
end

local instances = math.max(sum(fleet.leases, 2), 1)
reply.instances, reply.count_born = int(instances), int(fleet.born)
if req.rejoining then reply.rejoin_in = int(fleet.rejoin - now) end
if not req.sender then return cjson.encode(reply) end
