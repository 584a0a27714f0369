"""The Work tab: the conversation, the timeline and the prompt."""
