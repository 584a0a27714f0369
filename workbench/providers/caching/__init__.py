"""What each vendor offers to keep a prompt cached, and the request fields that use it."""
