"""One call of the workflow: what its rules ask for, how it starts and how it ends."""
