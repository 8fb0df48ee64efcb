-- Applies the request's manual settings, and reads the guard's.

local RELEASE_LIFE = 7 * DAY -- how long a release is remembered
local FORCES = {released = true, open = true, closed = true}

local function setting(text)
  local force, stamp = string.match(text, '^(%l+):(%d+)$')
  if FORCES[force] and number(stamp) then return {force = force, stamp = number(stamp)} end
end

local function parse_forces(hash)
  if not hash then return nil end
  local f = {stamp = 0, wiped = number(hash.wiped or '0'), all = setting(hash.all or 'released:0'), circuits = {}}
  if not next(hash) then return f end
  f.stamp = number(hash.stamp)
  for name, text in pairs(hash) do
    local key = string.match(name, '^circuit:(.*)$')
    if key then
      f.circuits[key] = setting(text)
      if not f.circuits[key] then return nil end
    end
  end
  if f.stamp and f.stamp > 0 and f.wiped and f.all then return f end
end

-- load_forces reads only the stamps if the sender has the rest.
local function load_forces()
  if req.manual_stamp > 0 and not (req.settings or req.restore) then
    local known = read('HMGET', forces_key, 'stamp', 'wiped')
    local wiped = known and number(known[2] or '0')
    if wiped and number(known[1]) == req.manual_stamp then return {stamp = req.manual_stamp, wiped = wiped} end
  end
  local f = parse_forces(read_hash(forces_key))
  if f then return f end
  discard(forces_key, 'the manual settings')
  return parse_forces({})
end

local forces = load_forces()

local function any_forced()
  if not forces.all then return req.forced end
  for _, s in pairs(forces.circuits) do
    if s.force ~= 'released' then return true end
  end
  return forces.all.force ~= 'released'
end

-- A circuit's setting that agrees with the guard's is kept for a time, so that an
-- instance cannot put back the one that it replaced.
local function matters(s)
  return s.stamp > forces.all.stamp and (s.force ~= forces.all.force or now - s.stamp < RELEASE_LIFE)
end

-- restore takes the settings that are later than those here, and returns whether there were any.
local function restore(log)
  local any = false
  local function later(theirs, ours)
    local s = {force = theirs.force, stamp = tonumber(theirs.stamp)}
    if matters(s) and (not ours or s.stamp > ours.stamp) then
      any = true
      return s
    end
    return ours
  end
  forces.all = later(log.all, forces.all)
  for key, s in pairs(log.circuits or {}) do forces.circuits[key] = later(s, forces.circuits[key]) end
  return any
end

-- set applies a setting unless a later one covers it, and returns whether it did.
-- The circuits that it covers start again at epoch.
local function set(s, epoch)
  local made = now - s.age
  -- A stamp in the future is from before the clock was set back.
  local function later(other) return made < other.stamp and other.stamp <= now end
  local replaced = s.key and forces.circuits[s.key] or forces.all
  if later(replaced) or later(forces.all) then return false end
  local new = {force = s.force, stamp = math.max(made, replaced.stamp + 1, forces.all.stamp + 1)}
  if s.key then
    forces.circuits[s.key] = new
    call('DEL', KEYS[s.slot])
    save(KEYS[s.slot], closed_since(epoch))
    expire(KEYS[s.slot], RELEASE_LIFE) -- for instances that are open and at rest
    log_change(s.key)
  else
    for _, other in pairs(forces.circuits) do
      if not later(other) then new.stamp = math.max(new.stamp, other.stamp + 1) end
    end
    forces.all, forces.wiped = new, epoch
  end
  return true
end

-- save_forces leaves the key with no expiry.
local function save_forces()
  local function text(s) return s.force .. ':' .. int(s.stamp) end
  call('HSET', forces_key, 'stamp', int(forces.stamp)) -- if HSET is forbidden, fail before the DEL
  call('DEL', forces_key)
  call('HSET', forces_key, 'stamp', int(forces.stamp), 'wiped', int(forces.wiped), 'all', text(forces.all))
  for key, s in pairs(forces.circuits) do
    if matters(s) then call('HSET', forces_key, 'circuit:' .. key, text(s)) else forces.circuits[key] = nil end
  end
end

if (req.restore or req.settings) and may_write() then
  local stamp = math.max(now, forces.stamp, req.manual_stamp, cursor) + 1
  local changed = req.restore and restore(req.restore)
  for _, s in ipairs(req.settings or {}) do changed = set(s, stamp) or changed end
  if changed then
    forces.stamp = stamp
    save_forces()
    publish('')
  end
end

-- A key that expires can also be evicted, so one that forces anything must not.
-- The first release gives it an expiry at each read, and its ACL lacks PERSIST.
if any_forced() then
  if not try('PERSIST', forces_key) and forces.all and may_write() then save_forces() end
elseif forces.stamp > 0 then
  try('PEXPIRE', forces_key, int(RELEASE_LIFE / 1000))
end

if forces.stamp ~= req.manual_stamp or req.restore or req.settings then
  local function shown(s) return {force = s.force, stamp = int(s.stamp)} end
  reply.manual = {stamp = int(forces.stamp), all = shown(forces.all)}
  for key, s in pairs(forces.circuits) do
    reply.manual.circuits = reply.manual.circuits or {}
    reply.manual.circuits[key] = shown(s)
  end
end
