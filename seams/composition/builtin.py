"""The plugins that come with Seams, by the name that a row uses. Each is imported only when a row names it."""

BUILTIN = {
    "secrets": "seams.secrets.providers.local",
    "keeper": "seams.subprocess.providers.keeper",
    "shell-env": "seams.shell.env",
    "shell": "seams.shell.router",
    "bubblewrap": "seams.sandbox.providers.bubblewrap",
    "bash-local": "seams.shell.providers.bash_local",
    "bash-sandbox": "seams.shell.providers.bash_sandbox",
    "bash-ssh": "seams.shell.providers.bash_ssh",
    "bash-container": "seams.shell.providers.bash_container",
    "pwsh-local": "seams.shell.providers.pwsh_local",
    "files-local": "seams.files.providers.local",
    "file-tools": "seams.files.tool",
    "terminal-pty": "seams.terminal.providers.pty",
    "terminal-tools": "seams.terminal.tool",
    "llm": "seams.llm.registry",
    "llm-retry": "seams.llm.retry",
    "llm-fallback": "seams.llm.fallback",
    "llm-openai": "seams.llm.providers.openai",
    "llm-anthropic": "seams.llm.providers.anthropic",
    "databases": "seams.database.registry",
    "database-sqlite": "seams.database.providers.sqlite",
    "database-postgres": "seams.database.providers.postgres",
    "sql-query": "seams.database.tool",
    "mcp": "seams.mcp.tool",
}

EXTRAS = {"mcp": "mcp", "mcp_types": "mcp", "httpx2": "mcp"}
"""For a library that Seams does not require, the extra that brings it."""
