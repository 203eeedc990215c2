"""cocotb benches. `launch` starts them; the other modules run inside a simulator."""
