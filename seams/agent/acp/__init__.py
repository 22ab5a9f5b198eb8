"""Outside agents: programs that speak the Agent Client Protocol, and the driver that takes their turns."""
