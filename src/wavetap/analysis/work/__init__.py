"""The work that operators do, the least time that it needs, and the account of a step."""
