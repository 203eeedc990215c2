/* The processor starts at address 0, also after a reset that leaves the RAM as it was. */
    .section .text.start, "ax"
    .globl _start
_start:
    la sp, stack_end
    la t0, bss
1:  sw zero, 0(t0)
    addi t0, t0, 4
    bltu t0, sp, 1b
    call main
    li t0, 0x10000004 /* EXIT */
    sw a0, 0(t0)

    .section .rodata
    .globl image
image:
    .incbin "image.bin"
