"""Energy: a table of what each event costs, and the gate-level measure from which it is made."""
