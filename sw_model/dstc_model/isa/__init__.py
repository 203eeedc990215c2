"""What software sees of the accelerator: instructions, registers, formats and their meaning."""
