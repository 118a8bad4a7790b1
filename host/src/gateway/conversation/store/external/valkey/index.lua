-- The rules of ../../index.rs, for Valkey and Redis. Each call is one atomic step.
--
-- KEYS: the hash of all rows, and the sorted set of the conversations by last use.
-- ARGV: the step, the settings as JSON, the step's argument as JSON, then entries and their keys.
local rows, by_use = KEYS[1], KEYS[2]
local settings, argument = cjson.decode(ARGV[2]), cjson.decode(ARGV[3])
local ALL = 'all'

-- The server's own error, such as OOM. Any other error means that a row is damaged.
local refusal

local function call(...)
  local reply = redis.pcall(...)
  if type(reply) == 'table' and reply.err then
    refusal = reply
    error(reply.err)
  end
  return reply
end

local function get(kind, key)
  local row = call('HGET', rows, kind .. ':' .. key)
  return row and cjson.decode(row) or nil
end

local function set(kind, key, row)
  if row then
    call('HSET', rows, kind .. ':' .. key, cjson.encode(row))
  else
    call('HDEL', rows, kind .. ':' .. key)
  end
end

local function add(counter, account, amount)
  local sum = (get(counter, account) or 0) + amount
  if amount ~= 0 then set(counter, account, sum ~= 0 and sum or nil) end
  return sum
end

local function count(scope, counter, amount)
  add(counter, ALL, amount)
  add(counter, scope, amount)
end

-- All scores are 0, so that members sort by account, and then by order.
local function rank(account, order)
  return string.format('%s:%016.0f:', account, order)
end

local function ranked(account, after, limit)
  local ids = call('ZRANGEBYLEX', by_use, '[' .. rank(account, after + 1), '(' .. account .. ';', 'LIMIT', 0, limit)
  for at, member in ipairs(ids) do ids[at] = member:sub(-32) end
  return ids
end

local function set_conversation(id, before, kept)
  set('conversation', id, kept)
  for _, account in ipairs({ ALL, (before or kept).scope }) do
    if before then call('ZREM', by_use, rank(account, before.order) .. id) end
    if kept then call('ZADD', by_use, 0, rank(account, kept.order) .. id) end
  end
end

local function take(list, is_it)
  for at, item in ipairs(list) do
    if is_it(item) then return table.remove(list, at) end
  end
end

local function line_bytes(line)
  local bytes = settings.line_bytes + #line.keys * settings.key_bytes
  for _, turn in ipairs(line.turns) do bytes = bytes + turn.bytes end
  return bytes
end

local function hold_parts(scope, turn, change)
  for _, part in ipairs({ turn.preamble, turn.head }) do
    for _, account in ipairs({ scope, ALL }) do
      local holders = add('holders:' .. part.entry, account, change)
      if holders == 0 or holders == change then add('bytes', account, change * part.bytes) end
      if holders == 0 and account == ALL then set('entry', part.entry, nil) end
    end
  end
end

local function unlink(key)
  local link = get('link', key)
  if link then link.holders = link.holders - 1 end
  set('link', key, link and link.holders > 0 and link or nil)
end

local function forget_turn(scope, turn)
  hold_parts(scope, turn, -1)
  set('entry', turn.entry, nil)
end

local function forget_line(scope, id)
  local line = get('line', id)
  count(scope, 'bytes', -line_bytes(line))
  for _, turn in ipairs(line.turns) do forget_turn(scope, turn) end
  for _, key in ipairs(line.keys) do unlink(key) end
  set('line', id, nil)
end

local function forget(id, kept)
  for _, line in ipairs(kept.lines) do forget_line(kept.scope, line) end
  count(kept.scope, 'conversations', -1)
  set_conversation(id, kept, nil)
  set('entry', id, nil)
end

local function has_expired(kept)
  return math.max(settings.now - kept.used_at, 0) >= settings.idle
end

local function expire()
  for _ = 1, settings.expired_at_once do
    local id = ranked(ALL, 0, 1)[1]
    local kept = id and get('conversation', id)
    if not id or not has_expired(kept) then return false end
    forget(id, kept)
  end
  return true
end

local function extend_line(scope, filing)
  local line = get('line', filing.line)
  local bytes_before = line and line_bytes(line) or 0
  line = line or { turns = {}, keys = {} }

  hold_parts(scope, filing.turn, 1)
  local replaced = take(line.turns, function(turn) return turn.entry == filing.turn.entry end)
  if replaced then hold_parts(scope, replaced, -1) end
  table.insert(line.turns, filing.turn)
  while #line.turns > settings.turns_per_line do forget_turn(scope, table.remove(line.turns, 1)) end

  for _, key in ipairs(filing.keys) do
    local own = take(line.keys, function(known) return known == key end)
    table.insert(line.keys, key)
    local earlier = get('link', key) or { holders = 0, line = filing.line, is_shared = false }
    set('link', key, {
      conversation = filing.conversation,
      line = filing.line,
      turn = filing.turn.entry,
      filed = filing.filed,
      holders = earlier.holders + (own and 0 or 1),
      is_shared = earlier.is_shared or earlier.line ~= filing.line,
    })
  end
  while #line.keys > settings.keys_per_line do unlink(table.remove(line.keys, 1)) end
  count(scope, 'bytes', line_bytes(line) - bytes_before)
  set('line', filing.line, line)
end

local function in_excess(scope)
  local kept = add('conversations', ALL, 0)
  local is_full = kept > settings.conversations or add('bytes', ALL, 0) > settings.bytes
  local holds_most = is_full and add('conversations', scope, 0) > math.ceil(kept / 2)
  if holds_most or add('bytes', scope, 0) > settings.bytes_per_credential then return scope end
  return is_full and ALL
end

local function unexpired_turns(link)
  local kept = get('conversation', link.conversation)
  local line = kept and not has_expired(kept) and get('line', link.line)
  return line and line.turns or {}
end

local steps = {}

-- Gives each key's location as JSON, and each entry that those name, with its key.
function steps.find(keys)
  local locations, entries, lines, is_read = {}, {}, {}, {}
  local function read(kept)
    if not kept or is_read[kept.entry] then return end
    is_read[kept.entry] = true
    local entry = call('HGET', rows, 'entry:' .. kept.entry)
    if entry then table.insert(entries, { kept.entry, entry }) end
    read(kept.preamble)
    read(kept.head)
  end
  for at, key in ipairs(keys) do
    local link, location = get('link', key), cjson.null
    if link then lines[link.line] = lines[link.line] or unexpired_turns(link) end
    local turns = link and lines[link.line] or {}
    if #turns > 0 then
      location = { conversation = link.conversation, filed = link.filed, is_shared = link.is_shared }
      location.newest = turns[#turns]
      for _, turn in ipairs(turns) do
        if turn.entry == link.turn then location.turn = turn end
      end
      read(location.turn)
      read(location.newest)
    end
    locations[at] = cjson.encode(location)
  end
  return { locations, entries }
end

function steps.file(filing)
  expire()
  local id, before = filing.conversation, get('conversation', filing.conversation)
  if before and has_expired(before) then
    forget(id, before)
    before = nil
  end
  -- A full server refuses a script only at its first write, so this step is whole or not at all.
  call('HSET', rows, 'version', settings.version)
  for at = 4, #ARGV, 2 do call('HSET', rows, 'entry:' .. ARGV[at], ARGV[at + 1]) end

  local scope, lines = (before or filing).scope, before and before.lines or {}
  if not before then count(scope, 'conversations', 1) end
  extend_line(scope, filing)
  take(lines, function(line) return line == filing.line end)
  table.insert(lines, filing.line)
  while #lines > settings.max_lines do forget_line(scope, table.remove(lines, 1)) end
  set_conversation(id, before, { scope = scope, lines = lines, order = add('filings', ALL, 1), used_at = settings.now })

  for account in function() return in_excess(scope) or nil end do
    local idlest = ranked(account, 0, 1)[1]
    forget(idlest, get('conversation', idlest))
  end
  -- So that no text outlives the last gateway for long.
  call('PEXPIRE', rows, settings.ttl)
  call('PEXPIRE', by_use, settings.ttl)
  return true
end

function steps.expire()
  local has_more = expire()
  -- It always writes, to show that the server takes writes.
  if call('HSET', rows, 'version', settings.version) == 1 then call('PEXPIRE', rows, settings.ttl) end
  return has_more and 1 or 0
end

function steps.forget(id)
  local kept = get('conversation', id)
  if kept then forget(id, kept) end
  return true
end

-- Gives each conversation's order and id, and its summary unless it has expired.
function steps.list(page)
  local listed = {}
  for at, id in ipairs(ranked(ALL, page.after, page.length)) do
    local kept = get('conversation', id)
    listed[at] = { kept.order, id, not has_expired(kept) and call('HGET', rows, 'entry:' .. id) }
  end
  return listed
end

function steps.clear()
  call('UNLINK', rows, by_use)
  return true
end

local function run()
  local version = tonumber(call('HGET', rows, 'version'))
  if version and version > settings.version then
    return redis.error_reply('NEWER ' .. version)
  elseif version ~= settings.version and call('EXISTS', rows) == 1 then
    return redis.error_reply('FOREIGN ' .. rows)
  end
  -- The server may have evicted one key and not the other.
  assert((add('conversations', ALL, 0) > 0) == (call('ZCARD', by_use) > 0))
  return steps[ARGV[1]](argument)
end

local is_done, reply = pcall(run)
if is_done then return reply end
if refusal then return refusal end
steps.clear()
return redis.error_reply('DAMAGED index')
