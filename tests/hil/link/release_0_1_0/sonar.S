// PRU0: pings five HC-SR04s in turn, and times their echoes.
//
// `hal.pulse_status` is the specification, and layout.py describes the shared RAM.
// A quick branch compares its last operand with the one before: `qbgt L, a, b` jumps if b > a.

#include "common.h"

#define TRIGGER_NS      12000   // the data sheet asks for 10 µs or more
#define RAISE_EVENT     0x20    // in R31, with the event's number less 16

#define which           r6
#define free            r7
#define trigger_mask    r8
#define echo_mask       r9
#define number          r10     // these five are a record, in its order
#define status          r11
#define delay           r12
#define width           r13
#define triggered       r14
#define channel         r15
#define since           r16
#define span            r17
#define slot_start      r18
#define rose            r19
#define microseconds    r20

// Leaves for `obey` on a request, or else goes on once `span` has passed since `start`.
.macro wait_or_obey start
1:      read_timer
        lbbo    &t, block, HEADER_REQUEST, 4
        qbne    obey, t, answered
        sub     t, now, \start
        qbgt    1b, t, span
.endm

// Nanoseconds to the nearest microsecond, by long division: the PRU can't divide. Good up to 32 ms.
.macro to_microseconds value
        ldi     t, 500
        add     \value, \value, t
        ldi32   t, 1000 << 14
        ldi     u, 1 << 14
        ldi     microseconds, 0
1:      qbgt    2f, \value, t
        sub     \value, \value, t
        or      microseconds, microseconds, u
2:      lsr     t, t, 1
        lsr     u, u, 1
        qbne    1b, u, 0
        mov     \value, microseconds
.endm

_start:
        start_up SONAR_BLOCK, SONAR_MAGIC
        ldi     number, 0

idle:
        increment block, HEADER_HEARTBEAT
        read_timer
        mov     since, now
        ldi32   span, HEARTBEAT_NS
        wait_or_obey since
        jmp     idle

obey:
        mov     answered, t
        lbbo    &which, block, SONAR_WHICH, 8   // and free
        sbbo    &answered, block, HEADER_ANSWERED, 4
        qblt    idle, which, 4
        mov     slot_start, now

ping:
        lsl     channel, which, 5
        .if CHANNEL_SIZE != 1 << 5
        .error  "a channel is no longer 32 bytes"
        .endif
        add     channel, channel, SONAR_CHANNELS
        add     channel, channel, block
        lbbo    &trigger_mask, channel, CHANNEL_TRIGGER_MASK, 8 // and echo_mask
        ldi     delay, 0
        ldi     width, 0

        // A busy sensor ignores its trigger. It gets one anyway, so the rhythm is the same whatever is wrong.
        and     status, r31, echo_mask
        mov     r30, trigger_mask
        read_timer
        mov     since, now
        ldi     span, TRIGGER_NS
hold_trigger:
        read_timer
        sub     t, now, since
        qbgt    hold_trigger, t, span
        ldi     r30, 0
        read_timer
        mov     triggered, now
        qbne    busy, status, 0

        // Both edges are timed by the same instructions, so the time that those take cancels.
        ldi32   span, DEADLINE_US * 1000
await_rise:
        and     u, r31, echo_mask
        read_timer
        qbne    risen, u, 0
        sub     t, now, triggered
        qbgt    await_rise, t, span
        jmp     no_response
risen:
        mov     rose, now
await_fall:
        and     u, r31, echo_mask
        read_timer
        qbeq    fallen, u, 0
        sub     t, now, triggered
        qbgt    await_fall, t, span
        add     now, now, 255                   // still high: make sure that it rounds up to the deadline
        add     now, now, 255
fallen:
        sub     delay, rose, triggered
        sub     width, now, rose
        to_microseconds delay
        to_microseconds width

        // The status comes from the rounded values, so that the host can only agree with it.
        ldi     t, DEADLINE_US
        sub     t, t, delay
        min     width, width, t
        qbeq    no_response, width, 0
        ldi     status, STATUS_NO_ECHO
        qbeq    publish, width, t
        ldi     t, LONGEST_ECHO_US
        qblt    publish, width, t
        ldi     status, STATUS_OK
        jmp     publish
busy:
        ldi     status, STATUS_BUSY
        jmp     publish
no_response:
        ldi     status, STATUS_NO_RESPONSE
        ldi     delay, 0

publish:
        increment channel, CHANNEL_SEQUENCE     // odd: readers keep off
        sbbo    &number, channel, CHANNEL_NUMBER, 20
        increment channel, CHANNEL_SEQUENCE     // even: the record is whole
        add     number, number, 1
        sbbo    &number, block, SONAR_PINGS, 4
        increment block, HEADER_HEARTBEAT
        add     r31.b0, which, RAISE_EVENT + FIRST_EVENT - 16
        qbeq    idle, free, 0

        // Each slot starts a fixed time after the last one should have, so lateness never adds up.
        ldi32   span, SLOT_US * 1000
        wait_or_obey slot_start
        add     slot_start, slot_start, span
        add     which, which, 1
        qbge    ping, which, 4
        ldi     which, 0
        jmp     ping
