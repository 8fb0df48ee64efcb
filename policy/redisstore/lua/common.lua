-- Both scripts begin with this. Times are microseconds on this server's clock.

local req = cjson.decode(ARGV[1])

local SECOND = 1e6
local MINUTE, DAY = 60 * SECOND, 86400 * SECOND
local HORIZON = 370 * DAY -- beyond the longest period that a policy allows

-- try returns a command's result, or nil and its error. The error names the command,
-- which Redis's own may not.
local function try(command, ...)
  local result = redis.pcall(command, ...)
  if type(result) == 'table' and result.err then return nil, result.err .. ' (in ' .. command .. ')' end
  return result
end

local function call(...)
  local result, err = try(...)
  if err then error(redis.error_reply(err)) end
  return result
end

local clock = call('TIME')
local now = tonumber(clock[1]) * SECOND + tonumber(clock[2])

local function int(n) return string.format('%.0f', n) end

local function expire(key, after) call('PEXPIRE', key, int(after / 1000)) end

local function keep(list, wanted)
  local kept = {}
  for _, item in ipairs(list) do
    if wanted(item) then table.insert(kept, item) end
  end
  return kept
end

-- read returns nil for a key of the wrong type.
local function read(...)
  local result, err = try(...)
  if err and not string.find(err, 'WRONGTYPE', 1, true) then error(redis.error_reply(err)) end
  return result
end

local function read_hash(key)
  local flat = read('HGETALL', key)
  if not flat then return nil end
  local hash = {}
  for i = 1, #flat, 2 do hash[flat[i]] = flat[i + 1] end
  return hash
end

-- Each parser returns nil for text that is not of its kind.

local function number(text)
  local n = type(text) == 'string' and string.match(text, '^%d+$') and tonumber(text)
  if n and n <= now + HORIZON then return n end
end

local function count(text)
  local n = number(text)
  if n and n <= 1e12 then return n end
end

local function phrase(text)
  if #text <= 1000 then return text end
end

local TIME = {zero = '0', parse = number, show = int}
local TEXT = {zero = '', parse = phrase, show = tostring}

local function list_of(parse, show)
  return {
    zero = '',
    parse = function(text)
      local list = {}
      for word in string.gmatch(text, '%S+') do
        local item = parse(word)
        if not item then return nil end
        table.insert(list, item)
      end
      return list
    end,
    show = function(list)
      local words = {}
      for i, item in ipairs(list) do words[i] = show(item) end
      return table.concat(words, ' ')
    end,
  }
end

-- parse_fields returns the given fields of a hash, or nil if any cannot be read.
local function parse_fields(fields, hash)
  if not hash then return nil end
  local record = {}
  for name, field in pairs(fields) do
    record[name] = field.parse(hash[name] or field.zero)
    if not record[name] then return nil end
  end
  return record
end

local function save_fields(fields, key, record)
  local flat = {}
  for name, field in pairs(fields) do
    table.insert(flat, name)
    table.insert(flat, field.show(record[name]))
  end
  call('HSET', key, unpack(flat))
end
