"""The Agent Client Protocol (ACP) server, through which an editor controls the agent."""
