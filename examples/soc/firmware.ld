MEMORY { ram (rwx) : ORIGIN = 0, LENGTH = 1M }

SECTIONS {
    .text : { *(.text.start) *(.text*) } > ram
    .data : { *(.rodata* .srodata* .data* .sdata*) } > ram
    .bss : { *(.bss* .sbss*) . = ALIGN(16) + 4K; stack_end = .; } > ram
}
