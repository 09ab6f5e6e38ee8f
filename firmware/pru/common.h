// What both programs share: the timer, the start-up and the resource table.

#include "layout.h"     // made by the build, from layout.py

// The IEP timer counts nanoseconds and wraps every 4.29 s, so times are only ever subtracted, never compared.
#define IEP             26      // in the constants table
#define IEP_GLOBAL_CFG  0x00
#define IEP_COMPEN      0x08
#define IEP_COUNT       0x0c
#define IEP_CMP_CFG     0x40
#define IEP_COUNT_NS    0x551   // enabled, and 5 each cycle

#define t               r1      // scratch, in any macro
#define u               r2
#define now             r3
#define block           r4
#define answered        r5

.macro read_timer
        lbco    &now, IEP, IEP_COUNT, 4
.endm

.macro increment base, offset
        lbbo    &t, \base, \offset, 4
        add     t, t, 1
        sbbo    &t, \base, \offset, 4
.endm

// Nothing clears RAM, registers or the timer's settings between programs.
.macro start_up address, magic
        ldi     r30, 0
        ldi     answered, 0
        sbco    &answered, IEP, IEP_CMP_CFG, 4
        sbco    &answered, IEP, IEP_COMPEN, 4
        ldi     t, IEP_COUNT_NS
        sbco    &t, IEP, IEP_GLOBAL_CFG, 4      // the count is left alone: the other core may be using it
        ldi32   block, \address
        ldi     u, BLOCK_SIZE - 4
1:      sbbo    &answered, block, u, 4
        sub     u, u, 4
        qbne    1b, u, HEADER_NONCE
        ldi32   t, \magic
        lbbo    &u, block, HEADER_NONCE, 4
        sbbo    &t, block, HEADER_MAGIC, 4
        sbbo    &u, block, HEADER_STARTED, 4
.endm

// Some kernels refuse a program without one, even if it is empty.
        .section .resource_table, "aw"
        .4byte  1, 0, 0, 0

        .text
        .global _start
