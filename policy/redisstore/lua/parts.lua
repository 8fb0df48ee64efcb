-- Decides which parts of a circuit its failures point to, and lists them. A part is named
-- ROUTE.CREDENTIAL, by two hashes of which 0 means any. Once listed, it is a circuit of its own.

local ALL = '0.0'
local MAX_BLAMED, BLAMED_PER_INSTANCE = 8, 3
local WATCH_AFTER = 3 -- failures, among those blamed
local MAX_LISTED = 64
local PAUSE_NEWS = SECOND / 4 -- a pause must grow by this much to be stored again

local function find(list, part) return keep(list, function(l) return l.part == part end)[1] end

-- enlist puts l in list, in place of any entry for its part, or else the one to expire first.
local function enlist(list, l)
  list = keep(list, function(other) return other.part ~= l.part end)
  if #list >= MAX_LISTED then
    table.sort(list, function(a, b) return a.expires > b.expires end)
    table.remove(list)
  end
  table.insert(list, l)
  return list
end

local function listed_until(last_trouble) return last_trouble + rule.window + MINUTE end

-- list_part has instances count a part's calls. It starts open if ends is not 0.
local function list_part(c, part, route, ends)
  c.parts = enlist(c.parts, {part = part, since = now, ends = ends, expires = listed_until(math.max(now, ends)), route = route})
end

-- groups_of sorts the blamed failures by the part that widen gives for each, largest first.
local function groups_of(c, widen)
  local groups = {}
  for _, b in ipairs(c.blamed) do
    local part = widen(b.part)
    local g = find(groups, part)
    if not g then
      g = {part = part, route = b.route, failures = 0, instance = b.instance}
      table.insert(groups, g)
    end
    g.failures, g.several = g.failures + 1, g.several or g.instance ~= b.instance
  end
  table.sort(groups, function(a, b) return a.failures > b.failures end)
  return groups
end

local WIDENINGS = {
  function(part) return part end,
  function(part) return string.match(part, '^%x+') .. '.0' end,
  function(part) return '0.' .. string.match(part, '%x+$') end,
}

-- culprits is the engine's function of that name: the narrowest one or two parts that
-- account for most of the failures. It returns nil if only the whole circuit does.
local function culprits(c)
  local least = math.min(2, math.ceil(#c.blamed / 2))
  for _, widen in ipairs(WIDENINGS) do
    local groups, covered = keep(groups_of(c, widen), function(g) return g.failures >= least end), 0
    groups = {groups[1], groups[2]}
    for _, g in ipairs(groups) do covered = covered + g.failures end
    if covered > 0 and 4 * covered >= 3 * #c.blamed then
      if not find(groups, ALL) then return groups end
      break
    end
  end
  -- Many credentials that are refused leave the others as good as they were.
  local refused = #keep(c.blamed, function(b) return b.account end)
  if 2 * refused > #c.blamed and not find(c.blamed, ALL) then return {} end
end

-- note_blame keeps the latest failures, and returns whether they got a part listed.
local function note_blame(c, e)
  for _, b in ipairs(e.blamed or {}) do
    local own = keep(c.blamed, function(other) return other.instance == req.instance end)
    local dropped = #own >= BLAMED_PER_INSTANCE and own[1] or #c.blamed >= MAX_BLAMED and c.blamed[1]
    c.blamed = keep(c.blamed, function(other) return other ~= dropped end)
    table.insert(c.blamed, {part = b.part, instance = req.instance, at = now, account = b.account, route = b.route})
  end
  for _, widen in ipairs(e.blamed and WIDENINGS or {}) do
    local g = groups_of(c, widen)[1]
    if g.failures >= WATCH_AFTER and g.several then
      if g.part == ALL or find(c.parts, g.part) then return false end
      list_part(c, g.part, g.route, 0)
      return true
    end
  end
  return false
end

-- shut opens those of the parts that have failed on several instances, and returns whether there were any.
local function shut(c, parts)
  parts = keep(parts, function(g) return g.several end)
  for _, g in ipairs(parts) do list_part(c, g.part, g.route, now + rule.first_reset) end
  if #parts > 0 then forget_failures(c) end
  return #parts > 0
end

-- note_pauses stores the waits that the vendor has asked for, and returns whether any is news.
local function note_pauses(c, e)
  local news = false
  for _, p in ipairs(e.pauses or {}) do
    local known = find(c.pauses, p.part)
    if (not known or known.expires + PAUSE_NEWS < now + p.left) and may_write() then
      c.pauses, news = enlist(c.pauses, {part = p.part, since = now, ends = 0, expires = now + p.left, route = p.route}), true
    end
  end
  return news
end

local function listings_view(list)
  local views = {}
  for i, l in ipairs(list) do
    local left = math.min(l.expires - now, l.expires - l.since) -- in case the clock was set back
    views[i] = {part = l.part, route = l.route, since = int(l.since), left = int(left)}
  end
  return views[1] and views
end
