/* The processor starts at address 0. The RAM comes zeroed. */
    .section .text.start, "ax"
    .globl _start
_start:
    la sp, stack_end
    call main
    li t0, 0x10000004 /* EXIT */
    sw a0, 0(t0)

    .section .rodata
    .globl image
image:
    .incbin "image.bin"
