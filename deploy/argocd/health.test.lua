-- Run by scripts/check-deploy, from this folder, with Lua 5.1 as in Argo CD.

-- Argo CD gives a health check no string, math or io library by default.
local function health(object)
  return setfenv(assert(loadfile("health.lua")), { obj = object, ipairs = ipairs })()
end

-- An up-to-date object on which the named conditions are true.
local function object(phase, ...)
  local conditions = {}
  for _, name in ipairs({ "Ready", "Reconciling", "Stalled", "Degraded" }) do
    local condition = { type = name, status = "False", message = "the " .. name .. " message" }
    for _, wanted in ipairs({ ... }) do
      if wanted == name then condition.status = "True" end
    end
    table.insert(conditions, condition)
  end
  return { metadata = { generation = 2 }, status = { observedGeneration = 2, phase = phase, conditions = conditions } }
end

local function edited(before)
  before.metadata.generation = 3
  return before
end

local function because(reason, before)
  before.status.conditions[1].reason = reason
  return before
end

local function pinned(holdsBackChange, before)
  before.status.pin = { holdsBackChange = holdsBackChange }
  return before
end

local cases = {
  { "no status", { metadata = { generation = 1 } }, "Progressing" },
  { "defaulted status", { metadata = { generation = 1 }, status = { observedGeneration = -1 } }, "Progressing" },
  { "no conditions", { metadata = { generation = 1 }, status = { observedGeneration = 1 } }, "Progressing" },
  { "ready, then edited", edited(object("Ready", "Ready")), "Progressing" },
  { "failed, then edited", edited(object("Failed", "Stalled")), "Progressing" },
  { "pending", object("Pending", "Reconciling"), "Progressing" },
  { "installing", object("Installing", "Reconciling"), "Progressing" },
  { "upgrading", object("Upgrading", "Reconciling"), "Progressing" },
  { "terminating", object("Terminating", "Reconciling"), "Progressing" },
  { "an unknown phase", object("Other"), "Progressing" },
  { "ready", object("Ready", "Ready"), "Healthy" },
  { "awaiting approval", object("AwaitingApproval", "Stalled"), "Suspended" },
  { "outside its window", because("OutsideWindow", object("Pending", "Reconciling")), "Suspended" },
  { "degraded outside its window", because("OutsideWindow", object("Pending", "Reconciling", "Degraded")), "Degraded" },
  { "degraded and awaiting approval", object("AwaitingApproval", "Stalled", "Degraded"), "Degraded" },
  { "pinned", pinned(false, object("Ready", "Ready")), "Healthy" },
  { "pinned over a later commit", pinned(true, object("Ready", "Ready")), "Suspended" },
  { "pinned and failed", pinned(true, object("Failed", "Stalled")), "Degraded" },
  { "suspended", object("Suspended"), "Suspended" },
  { "degraded", object("Degraded", "Reconciling"), "Degraded" },
  { "failed", object("Failed", "Stalled"), "Degraded" },
  { "no phase, ready", object(nil, "Ready"), "Healthy" },
  { "no phase, ready but reconciling", object(nil, "Ready", "Reconciling"), "Progressing" },
  { "no phase, stalled", object(nil, "Stalled"), "Degraded" },
}

for _, case in ipairs(cases) do
  local name, actual, expected = case[1], health(case[2]).status, case[3]
  assert(actual == expected, ("%s: expected %s, got %s"):format(name, expected, actual))
end
assert(health(object("Failed", "Stalled")).message == "the Ready message")
assert(health(object("Pending", "Degraded")).message == "the Degraded message")
print(("%d health cases pass"):format(#cases))
