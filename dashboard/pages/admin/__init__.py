"""Set-up and administration. Each page calls what the REST API calls, and asks for the same role."""

from kernwatch.dashboard.pages.admin import bot, branches, joining, projects, tokens, webhook, workers

ROUTERS = [module.router for module in (projects, branches, bot, webhook, joining, tokens, workers)]
