"""Area and timing, in standard cells and on FPGAs."""
