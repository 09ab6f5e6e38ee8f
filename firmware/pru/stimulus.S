// PRU1: emulates six HC-SR04s for PRU0, over jumper wires, and records their triggers.
//
// One loop waits for the first of three events: a trigger edge, a request, or the next scheduled echo edge.
// The channels are therefore independent, and their pulses can overlap. layout.py describes the shared RAM.

#include "common.h"
#include "schedule.h"

// The mean latency of detecting a trigger's falling edge plus that of setting a pin.
#define REACTION_NS     150
#define WATCH_READS     112     // about 14 µs

#define trigger_bits    r6
#define levels          r7      // of the trigger pins, at the last poll
#define changed         r8
#define pending         r9      // echo pins with a scheduled edge
#define next_pins       r10     // the pending pin whose edge is due first
#define since           r11
#define span            r12
#define sequence        r13
#define record          r14     // to r18
#define last_sequence   r20
#define last_sum        r21
#define read_count      r22
// r23 to r28 hold the time of each channel's next edge. The rest of its state is in data RAM.
#define ROSE_AT(n)      (0x80 + 4 * n)
#define NEXT_EDGE(n)    (0xa0 + 8 * n)  // the interval after the due edge, and the address of the one after that
#define data_ram        r29
#define PLAYED(n, field) (STIMULUS_CHANNELS + n * PLAYED_SIZE + PLAYED_##field)

.macro for_each_channel handler
        \handler 0, TRIGGER_BIT_0, ECHO_BIT_0, r24
        \handler 1, TRIGGER_BIT_1, ECHO_BIT_1, r25
        \handler 2, TRIGGER_BIT_2, ECHO_BIT_2, r26
        \handler 3, TRIGGER_BIT_3, ECHO_BIT_3, r27
        \handler 4, TRIGGER_BIT_4, ECHO_BIT_4, r28
        \handler 5, TRIGGER_BIT_5, ECHO_BIT_5, r23
.endm

.macro select_earliest_edge n, trigger, echo, due
        qbbc    2f, pending, \echo
        sub     t, \due, since
        qbbc    1f, t, 31
        ldi     t, 0                            // overdue
1:      qble    2f, t, span
        mov     span, t
        ldi     next_pins, 1 << \echo
2:
.endm

.macro handle_echo_edge n, trigger, echo, due
        qbbc    2f, next_pins, \echo
        lbbo    &t, data_ram, NEXT_EDGE(\n), 8
        qbne    1f, t, 0
        clr     pending, pending, \echo
        ldi32   u, SONAR_BLOCK + SONAR_CHANNELS + \n * CHANNEL_SIZE
        jmp     check_record
1:      add     \due, \due, t
        .if FOREVER_NS != 0xffffffff
        .error  "FOREVER_NS is no longer all ones"
        .endif
        not     t, t
        qbne    3f, t, 0
        clr     pending, pending, \echo
3:      lbbo    &t, u, 0, 4
        add     u, u, 4
        sbbo    &t, data_ram, NEXT_EDGE(\n), 8
        jmp     schedule
2:
.endm

.macro handle_trigger_edge n, trigger, echo, due
        qbbc    3f, changed, \trigger
        qbbc    1f, levels, \trigger
        sbbo    &now, data_ram, ROSE_AT(\n), 4
        jmp     3f
1:      increment block, PLAYED(\n, SEQUENCE)
        increment block, PLAYED(\n, TRIGGERS)
        lbbo    &u, data_ram, ROSE_AT(\n), 4
        sub     u, now, u
        sbbo    &u, block, PLAYED(\n, TRIGGER_NS), 8    // and now, which is the next register
        ldi     t, SHORTEST_TRIGGER_NS
        qble    4f, u, t
        increment block, PLAYED(\n, SHORT)
        jmp     2f
4:      or      t, pending, r30
        qbbs    2f, t, \echo                    // like the sensor, ignore triggers until the pulse ends
        lbbo    &t, block, PLAYED(\n, DELAY_NS), 8      // and the width, into u
        qbeq    2f, u, 0
        add     \due, now, t
        sub     \due, \due, REACTION_NS
        mov     t, u
        ldi32   u, EDGE_LIST_BLOCK + \n * EDGE_LIST_SIZE
        sbbo    &t, data_ram, NEXT_EDGE(\n), 8
        set     pending, pending, \echo
2:      increment block, PLAYED(\n, SEQUENCE)
3:
.endm

_start:
        start_up STIMULUS_BLOCK, STIMULUS_MAGIC
        ldi32   trigger_bits, TRIGGER_BITS | (1 << TRIGGER_BIT_5)
        ldi     data_ram, 0
        ldi     levels, 0
        ldi     pending, 0
        read_timer

schedule:
        mov     since, now
        ldi32   span, HEARTBEAT_NS
        ldi     next_pins, 0
        for_each_channel select_earliest_edge
wait:
        and     u, r31, trigger_bits
        read_timer
        qbne    trigger_edge, u, levels
        lbbo    &t, block, HEADER_REQUEST, 4
        qbne    handle_request, t, answered
        sub     t, now, since
        qbgt    wait, t, span

        and     next_pins, next_pins, pending   // a request may have cancelled the edge
        xor     r30, r30, next_pins
        for_each_channel handle_echo_edge
        increment block, HEADER_HEARTBEAT
        jmp     schedule

trigger_edge:
        xor     changed, u, levels
        mov     levels, u
        for_each_channel handle_trigger_edge
        sbbo    &levels, block, STIMULUS_LEVELS, 4
        increment block, HEADER_HEARTBEAT
        jmp     schedule

// This is short and does not reschedule, since another channel's edge may be due.
handle_request:
        mov     answered, t
        lbbo    &t, block, STIMULUS_LOWER, 8    // and the pins to raise, into u
        not     t, t
        and     pending, pending, t
        and     t, r30, t
        or      r30, t, u
        sbbo    &answered, block, HEADER_ANSWERED, 4
        jmp     wait

// PRU0 writes its record 7 µs after a pulse ends, too fast for Linux to observe a partial write.
// So PRU1 reads it repeatedly, as the driver would: reads with the same even sequence must be identical.
check_record:
        lbbo    &t, block, STIMULUS_WATCH, 4
        qbeq    schedule, t, 0
        ldi     read_count, WATCH_READS
        ldi     last_sequence, 1
read_record:
        lbbo    &sequence, u, CHANNEL_SEQUENCE, 24      // and the record, in one burst, to detect short windows
        lbbo    &t, u, CHANNEL_SEQUENCE, 4
        qbne    2f, t, sequence
        qbbs    2f, sequence, 0
        .irp field, r15, r16, r17, r18
        add     record, record, \field
        .endr
        qbne    1f, sequence, last_sequence
        qbeq    2f, record, last_sum
        increment block, STIMULUS_TORN
1:      mov     last_sequence, sequence
        mov     last_sum, record
2:      sub     read_count, read_count, 1
        qbne    read_record, read_count, 0
        read_timer
        jmp     schedule
