-- Applies the request's entries, and returns the state after them.

local QUIET_PAUSES = 16 -- with more than this many at once, a new one is left to the polls

-- records has each circuit and part that the request concerns, by its name in notices.
local records = {}

local function circuit_of(e)
  records[e.key] = records[e.key] or load_record(KEYS[e.slot], e.key, forces.wiped)
  return records[e.key]
end

-- apply returns the record after the entry, and whether that has changed it.
local function apply(c, e, key, name)
  local changed, tell = (c.ends == 0 and while_closed or while_open)(c, e)
  c = changed or c
  if note_pauses(c, e) then changed, tell = c, tell or (#c.pauses > QUIET_PAUSES and log_change or announce) end
  if changed then save(key, c) end
  if tell then tell(name) end
  records[name] = c
  return c, changed
end

local function name_of(e) return e.part and e.key .. ':' .. e.part or e.key end

-- load_part starts a part again if its circuit has been, or has listed it anew. One that is
-- open already stays in its period.
local function load_part(e, whole, l)
  local c = load_record(KEYS[e.part_slot], name_of(e), whole.epoch)
  if c.listed >= l.since or c.ends > l.since then return c end
  c = closed_since(c.epoch)
  c.listed = l.since
  if l.ends > 0 then c.opened, c.ends, c.cause = l.since, l.ends, whole.cause end
  return c
end

local function apply_to_part(e)
  local whole = circuit_of(e)
  local listed = e.watch and whole.ends == 0 and not find(whole.parts, e.part) and may_write()
  if listed then list_part(whole, e.part, e.route, 0) end
  local l = find(whole.parts, e.part)
  if not l then
    records[name_of(e)] = closed_since(whole.epoch)
    return
  end
  local before = load_part(e, whole, l)
  local c, changed = apply(before, e, KEYS[e.part_slot], name_of(e))
  local opens, expires = before.ends == 0 and c.ends > 0, listed_until(math.max(c.ends, c.failed))
  if opens then forget_failures(whole) end -- or they would count against the other parts
  if listed or opens or (changed and expires > l.expires + MINUTE / 2) then
    l.expires = math.max(l.expires, expires)
    save(KEYS[e.slot], whole)
  end
  if listed then
    announce(e.key)
    report('changed', e.key)
  end
end

for _, e in ipairs(req.entries or {}) do
  if e.part then apply_to_part(e) else apply(circuit_of(e), e, KEYS[e.slot], e.key) end
end

for _, e in ipairs(req.entries or {}) do
  local c = records[name_of(e)]
  local view = c.ends == 0 and closed_view(c) or open_view(c, e)
  view.parts, view.pauses = listings_view(c.parts), listings_view(c.pauses)
  report('views', view)
end

reply.cursor = int(cursor)
return cjson.encode(reply)
