/* The memory layout of a C program. */

ENTRY(_start)

MEMORY {
    instruction_ram (x) : ORIGIN = 0x20000000, LENGTH = 8K
    /* The first 512 bytes are left for fixed addresses that the host uses, and the last 1K for the stack. */
    data_ram (rw) : ORIGIN = 0x200, LENGTH = 8K - 0x200 - 1K
}

_stack_top = 8K;

SECTIONS {
    .text : { KEEP(*(.init0)) *(.text .text.*) } > instruction_ram
    /* Zeroed variables are stored in the file, because remoteproc doesn't clear .bss, and start-up code that
       cleared it would erase the parameters that the host has written. */
    .data : { KEEP(*(.data_start)) *(.data .data.* .rodata .rodata.* .bss .bss.* COMMON) } > data_ram
    .resource_table ALIGN(8) : { KEEP(*(.resource_table)) KEEP(*(.empty_resource_table)) } > data_ram
    .source_hash 0 : { KEEP(*(.source_hash)) }
}
