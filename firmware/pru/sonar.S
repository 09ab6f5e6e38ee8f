// PRU0: pings up to six HC-SR04s in the order of the schedule, and times their echoes. Between pings, it
// stops the servos if Linux has stopped sending commands.
//
// `hal.pulse_status` is the specification, and layout.py describes the shared RAM.
// A quick branch compares its last operand with the one before: `qbgt L, a, b` jumps if b > a.

#include "common.h"
#include "schedule.h"   // made by the build, from layout.py

#define TRIGGER_NS      12000   // the data sheet requires at least 10 µs
#define FILTER_NS       5000    // a level of the echo pin that lasts less is a glitch
#define BOUNCE_NS       11000   // 2 mm
#define MIN_PULSE_NS    50000   // a shorter pulse is no echo: some clones copy the trigger to the echo pin
#define BUSY_TIMEOUT_NS 200000  // a pin that has no stable level in this time before the trigger is busy
#define MAX_POLL_NS     30000000        // between two polls of the failsafe, within a longer slot
#define RAISE_EVENT     0x20    // in R31, with the event's number minus 16

#define CFG             4       // in the constants table
#define CFG_SYSCFG      0x04
#define STANDBY_INIT    4       // the bit that disables the OCP port
#define PWMSS1          19      // in the constants table
#define EPWM_AQCTLA     0x216
#define EPWM_AQCTLB     0x218
#define CLEAR_AT_CMPA   0x010   // with no action that sets the output
#define CLEAR_AT_CMPB   0x100
#define PWMSS1_IDLEST   0x44e000ce      // the byte of CM_PER_EPWMSS1_CLKCTRL, whose bits 0 and 1 are 0 if clocked

#define return_address  r0.w0
#define filter_ns       r0.w2
#define which           r6
#define free            r7
#define trigger_mask    r8
#define echo_mask       r9
#define number          r10     // r10 to r14 are a record, in field order
#define status          r11
#define delay           r12
#define width           r13
#define old_level_ns    r13     // until the width is computed
#define triggered       r14
#define channel         r15
#define since           r16
#define span            r17
#define slot_start      r18
#define rose            r19
#define microseconds    r20
#define edge            r20     // until the conversion to microseconds
#define tick_ns         r21     // r21 to r24 are the schedule, in field order
#define timeout_ns      r22
#define timeout_us      r23
#define slot_count      r24
#define slot            r25
#define schedule        r26
#define level           r27
#define sample          r28
#define stop_time       r29

// Jumps to `handle_request` on a request; otherwise falls through when `span` has elapsed since `start`.
.macro wait_polling_requests start
1:      read_timer
        lbbo    &t, block, HEADER_REQUEST, 4
        qbne    handle_request, t, answered
        sub     t, now, \start
        qbgt    1b, t, span
.endm

// Rounds `value` from nanoseconds to microseconds by long division (the PRU has no divider), up to 262 ms.
.macro to_microseconds value
        ldi     t, 500
        add     \value, \value, t
        ldi32   t, 1000 << 17
        ldi32   u, 1 << 17
        ldi     microseconds, 0
1:      qbgt    2f, \value, t
        sub     \value, \value, t
        or      microseconds, microseconds, u
2:      lsr     t, t, 1
        lsr     u, u, 1
        qbne    1b, u, 0
        mov     \value, microseconds
.endm

// The host waits for `start_up` before it writes the schedule, so the defaults are written first.
_start:
        ldi32   schedule, SCHEDULE_BLOCK
        ldi32   tick_ns, SLOT_US * 1000
        ldi32   timeout_ns, DEADLINE_US * 1000
        ldi     timeout_us, DEADLINE_US
        ldi     slot_count, DEFAULT_SLOT_COUNT
        sbbo    &tick_ns, schedule, SCHEDULE_TICK_NS, 16
        ldi     slot, 0
default_order:
        lsl     t, slot, 2
        add     t, t, SCHEDULE_ORDER
        sbbo    &slot, schedule, t, 4
        add     slot, slot, 1
        qbne    default_order, slot, slot_count
        ldi32   t, SONAR_BLOCK
        lbbo    &t, t, HEADER_NONCE, 4
        sbbo    &t, schedule, SCHEDULE_STARTED, 4
        sbbo    &t, schedule, FAILSAFE_STARTED, 4
        zero    &t, 8
        sbbo    &t, schedule, FAILSAFE_COMMAND, 8       // and SEEN
        lbco    &t, CFG, CFG_SYSCFG, 4
        clr     t, t, STANDBY_INIT
        sbco    &t, CFG, CFG_SYSCFG, 4
        ldi     filter_ns, FILTER_NS

        start_up SONAR_BLOCK, SONAR_MAGIC
        ldi     number, 0

idle:
        increment block, HEADER_HEARTBEAT
        read_timer
        jal     return_address, poll_failsafe
        mov     since, now
        ldi32   span, HEARTBEAT_NS
        wait_polling_requests since
        jmp     idle

handle_request:
        mov     answered, t
        lbbo    &which, block, SONAR_WHICH, 8   // and free
        lbbo    &tick_ns, schedule, SCHEDULE_TICK_NS, 16
        sbbo    &answered, block, HEADER_ANSWERED, 4
        qbeq    ping, free, 0
        qble    idle, which, slot_count
        mov     slot, which
        mov     slot_start, now

start_slot:
        lsl     t, slot, 2
        add     t, t, SCHEDULE_ORDER
        lbbo    &which, schedule, t, 4
ping:
        qble    idle, which, CHANNEL_COUNT
        lsl     channel, which, 5
        .if CHANNEL_SIZE != 1 << 5
        .error  "a channel is no longer 32 bytes"
        .endif
        add     channel, channel, SONAR_CHANNELS
        add     channel, channel, block
        lbbo    &trigger_mask, channel, CHANNEL_TRIGGER_MASK, 8 // and echo_mask

        // A busy sensor ignores its trigger. It is triggered anyway, so that faults do not alter the timing.
        and     u, r31, echo_mask
        read_timer
        mov     triggered, now
        ldi32   span, BUSY_TIMEOUT_NS
        mov     level, echo_mask
        jal     return_address, await_stable_level
        mov     status, u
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

        // Both edges are timed by the same instructions, so their latency cancels.
        mov     span, timeout_ns
await_rise:
        and     u, r31, echo_mask
        read_timer
        qbne    risen, u, 0
still_low:
        sub     t, now, triggered
        qbgt    await_rise, t, span
        jmp     no_response
risen:
        ldi     level, 0
        jal     return_address, await_stable_level
        qbeq    still_low, u, 0
        mov     rose, edge
await_fall:
        and     u, r31, echo_mask
        read_timer
        qbeq    fallen, u, 0
still_high:
        sub     t, now, triggered
        qbgt    await_fall, t, span
        jmp     measure         // rounded, delay + width then reaches the timeout
fallen:
        mov     level, echo_mask
        jal     return_address, await_stable_level
        qbne    still_high, u, 0
        mov     now, edge
        sub     t, now, rose
        ldi     u, MIN_PULSE_NS
        qbgt    still_low, t, u
measure:
        sub     delay, rose, triggered
        sub     width, now, rose
        to_microseconds delay
        to_microseconds width

        // The status is computed from the rounded values, so that it always matches the host's.
        sub     t, timeout_us, delay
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
        jmp     no_pulse
no_response:
        ldi     status, STATUS_NO_RESPONSE
no_pulse:
        zero    &delay, 8       // and width

publish:
        increment channel, CHANNEL_SEQUENCE     // odd: write in progress
        sbbo    &number, channel, CHANNEL_NUMBER, 20
        increment channel, CHANNEL_SEQUENCE     // even: the record is complete
        add     number, number, 1
        sbbo    &number, block, SONAR_PINGS, 4
        increment block, HEADER_HEARTBEAT
        add     r31.b0, which, RAISE_EVENT + FIRST_EVENT - 16
        qbeq    idle, free, 0

        // Each slot starts a fixed time after the previous scheduled start, so delays do not accumulate.
        ldi     span, 0
await_slot:
        ldi32   t, MAX_POLL_NS
        add     span, span, t
        min     span, span, tick_ns
        wait_polling_requests slot_start
        jal     return_address, poll_failsafe
        qbne    await_slot, span, tick_ns
        add     slot_start, slot_start, span
        add     slot, slot, 1
        qbne    start_slot, slot, slot_count
        ldi     slot, 0
        jmp     start_slot

// Takes the echo pin's level in `u`, sampled at `now`. Returns in `u` the first level that lasts FILTER_NS, or
// `level` once `span` has elapsed since `triggered`. `edge` is the first sample's time, plus the time that the
// pin then spent at `level`. A clean edge is therefore exact, and adjacent glitches move it by their duration.
// If the pin spent over BOUNCE_NS at the new level before it settled, the edge bounced, and is the first sample.
await_stable_level:
        mov     edge, now
        ldi     old_level_ns, 0
1:      mov     since, now
        mov     sample, u
2:      and     u, r31, echo_mask
        read_timer
        sub     t, now, since
        qbne    3f, u, sample
        qbgt    2b, t, filter_ns
        sub     t, since, edge
        sub     t, t, old_level_ns
        ldi     sample, BOUNCE_NS
        qblt    5f, t, sample
        add     edge, edge, old_level_ns
        jmp     return_address
3:      qbne    4f, sample, level
        add     old_level_ns, old_level_ns, t
4:      sub     t, now, triggered
        qbgt    1b, t, span
        mov     u, level
5:      jmp     return_address

// Stops the servos' pulses if COMMAND is nonzero and hasn't changed for FAILSAFE_TIMEOUT_NS. It removes the
// actions that start a pulse and keeps the one that ends it, because a truncated pulse would be a command for
// full speed. Linux restores the actions when it enables a channel, so this repeats until the next command.
poll_failsafe:
        lbbo    &t, schedule, FAILSAFE_COMMAND, 8       // and SEEN, into u
        qbeq    1f, t, u
        sbbo    &t, schedule, FAILSAFE_SEEN, 4
        ldi32   u, FAILSAFE_TIMEOUT_NS
        add     stop_time, now, u
1:      qbeq    2f, t, 0
        sub     t, now, stop_time
        qbbs    2f, t, 31
        mov     stop_time, now                  // so that the difference never wraps
        ldi32   u, PWMSS1_IDLEST                // an access to an unclocked module is a bus error
        lbbo    &t, u, 0, 1
        and     t, t, 3
        qbne    2f, t, 0
        ldi     t, CLEAR_AT_CMPA
        ldi     u, EPWM_AQCTLA
        sbco    &t, PWMSS1, u, 2
        ldi     t, CLEAR_AT_CMPB
        ldi     u, EPWM_AQCTLB
        sbco    &t, PWMSS1, u, 2
        increment schedule, FAILSAFE_STOPS
2:      jmp     return_address
