"""The plugins that come with Seams, by the name that a row uses. Each is imported only when a row names it."""

BUILTIN = {
    "secrets": "seams.secrets.providers.local",
    "keeper": "seams.subprocess.providers.keeper",
    "shell-env": "seams.shell.env",
    "shell": "seams.shell.router",
    "bubblewrap": "seams.sandbox.providers.bubblewrap",
    "bash-local": "seams.shell.providers.bash_local",
    "bash-sandbox": "seams.shell.providers.bash_sandbox",
    "llm": "seams.llm.registry",
    "llm-retry": "seams.llm.retry",
    "llm-openai": "seams.llm.providers.openai",
}

EXTRAS = {"mcp": "mcp", "mcp_types": "mcp"}
"""For a library that Seams does not require, the extra that brings it."""
