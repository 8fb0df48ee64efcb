-- What the rest of the exchange script needs: the reply, leave to write, and the list of changes.

local rule = req.rule
local forces_key, changes_key, receipt_key = KEYS[1], KEYS[2], KEYS[3]

local MAX_CHANGES = 256

local reply = {now = int(now)}

-- Manual settings are dated by their age, which is wrong if the request was held up.
if req.settings and now > req.arrive_by then
  reply.resend = true
  return cjson.encode(reply)
end

-- Lists are made on demand, because an empty one would be encoded as an object.
local function report(list, item)
  reply[list] = reply[list] or {}
  table.insert(reply[list], item)
end

-- may_write must come before any write. It is false for a request that the client
-- has sent before, and if Redis refuses writes: the reply is then still of use.
local writable
local function may_write()
  if writable == nil then
    writable = req.serial > (number(read('GET', receipt_key)) or 0)
    if writable then
      local _, err = try('SET', receipt_key, int(req.serial), 'PX', int(MINUTE / 1000))
      writable, reply.write_error = not err, err
    end
  end
  return writable
end

if req.writes then may_write() end

local function discard(key, what, circuit)
  if not may_write() then return end
  call('DEL', key)
  report('unreadable', {what = what, key = circuit})
end

local cursor = 0
do
  local last = read('ZREVRANGE', changes_key, 0, 0, 'WITHSCORES')
  local stamp = last and (#last == 0 and 0 or tonumber(last[2]))
  if stamp and stamp >= 0 and stamp <= now + HORIZON then
    cursor = math.floor(stamp)
  else
    discard(changes_key, 'the list of changes')
  end
end
if req.cursor >= 0 and cursor > req.cursor then
  local changed = call('ZRANGEBYSCORE', changes_key, '(' .. int(req.cursor), '+inf')
  if #changed >= MAX_CHANGES then
    reply.all_changed = true
  elseif #changed > 0 then
    reply.changed = changed
  end
elseif cursor < req.cursor then
  reply.all_changed = true -- the data was lost, or an older copy took over
end

-- A user who may not publish still has the polls.
local function publish(suffix)
  local _, err = try('PUBLISH', req.channel, req.sender .. ' ' .. req.name .. suffix)
  reply.publish_error = err
end

local function log_change(key)
  cursor = math.max(now, cursor + 1)
  call('ZADD', changes_key, int(cursor), key)
  call('ZREMRANGEBYRANK', changes_key, 0, -MAX_CHANGES - 1)
  expire(changes_key, DAY)
end

local function announce(key)
  log_change(key)
  publish(' ' .. key)
end
