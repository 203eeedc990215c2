MEMORY { ram (rwx) : ORIGIN = 0, LENGTH = RAM_BYTES }

SECTIONS {
    .text : { *(.text.start) *(.text*) } > ram
    .data : { *(.rodata* .srodata* .data* .sdata*) } > ram
    .bss : ALIGN(4) { bss = .; *(.bss* .sbss*) . = ALIGN(16) + 4K; stack_end = .; } > ram
}
