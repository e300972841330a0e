-- Argo CD's health check for every windlass.dev kind. Argo CD does not read kstatus conditions itself.
local status = obj.status or {}

local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end

local function holds(name)
  return conditions[name] ~= nil and conditions[name].status == "True"
end

if status.observedGeneration ~= obj.metadata.generation or conditions.Ready == nil then
  return { status = "Progressing", message = "Waiting for Windlass to see the latest spec" }
end

-- The running operator is in trouble, whatever its upgrade waits for.
if holds("Degraded") then
  return { status = "Degraded", message = conditions.Degraded.message }
end

local health = "Progressing"
if status.phase == "Suspended" or status.phase == "AwaitingApproval" or conditions.Ready.reason == "OutsideWindow" then
  health = "Suspended"
elseif holds("Stalled") or status.phase == "Failed" or status.phase == "Degraded" then
  health = "Degraded"
elseif holds("Ready") and not holds("Reconciling") then
  -- Git's latest change does not run while a pin holds it back.
  health = status.pin ~= nil and status.pin.holdsBackChange and "Suspended" or "Healthy"
end
return { status = health, message = conditions.Ready.message or conditions.Ready.reason }
