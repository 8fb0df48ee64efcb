-- Applies the request's entries, and returns the state after them.

for _, e in ipairs(req.entries or {}) do
  local c = load_record(KEYS[e.slot], e.key, forces.wiped)
  local changed, tell = (c.ends == 0 and while_closed or while_open)(c, e)
  if changed then save(KEYS[e.slot], changed) end
  if tell then tell(e.key) end
  c = changed or c
  report('views', c.ends == 0 and closed_view(c) or open_view(c, e))
end

reply.cursor = int(cursor)
return cjson.encode(reply)
