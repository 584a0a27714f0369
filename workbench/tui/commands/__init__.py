"""The slash commands. Each handler takes the `SessionView` and the command's argument."""
