"""The tools that run commands. They build on shells, jobs and spills, and so lie above all three."""
