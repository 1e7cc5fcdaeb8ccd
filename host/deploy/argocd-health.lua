-- Argo CD's health check for a ServiceAccountPolicy. It provides `obj`.
-- selene: allow(undefined_variable)
local policy = obj
local status = policy.status or {}
if status.observedGeneration ~= policy.metadata.generation then
  return { status = "Progressing", message = "no controller has judged this generation yet" }
end
for _, condition in ipairs(status.conditions or {}) do
  if condition.type == "Ready" then
    local health = { True = "Healthy", False = "Degraded" }
    return { status = health[condition.status] or "Progressing", message = condition.message }
  end
end
return { status = "Progressing", message = "there is no Ready condition yet" }
