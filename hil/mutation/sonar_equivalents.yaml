# Mutants of firmware/pru/sonar.S that no test should kill. Each has the same records, pins and events as the
# original, or differs only within a tolerance of the suite, which its reason states.
equivalents:
  - reason: >-
      x | 0 and x ^ 0 are both x.
    mutants:
      - 0x00c4 or r16, r3, 0 -> xor r16, r3, 0
      - 0x00e8 or r5, r1, 0 -> xor r5, r1, 0
      - 0x0100 or r25, r6, 0 -> xor r25, r6, 0
      - 0x0104 or r18, r3, 0 -> xor r18, r3, 0
      - 0x0130 or r14, r3, 0 -> xor r14, r3, 0
      - 0x013c or r27, r9, 0 -> xor r27, r9, 0
      - 0x0144 or r11, r2, 0 -> xor r11, r2, 0
      - 0x0148 or r30, r8, 0 -> xor r30, r8, 0
      - 0x0150 or r16, r3, 0 -> xor r16, r3, 0
      - 0x016c or r14, r3, 0 -> xor r14, r3, 0
      - 0x0174 or r17, r22, 0 -> xor r17, r22, 0
      - 0x019c or r19, r20, 0 -> xor r19, r20, 0
      - 0x01b8 or r27, r9, 0 -> xor r27, r9, 0
      - 0x01c4 or r3, r20, 0 -> xor r3, r20, 0
      - 0x0210 or r12, r20, 0 -> xor r12, r20, 0
      - 0x0248 or r13, r20, 0 -> xor r13, r20, 0
      - 0x02fc or r20, r3, 0 -> xor r20, r3, 0
      - 0x0304 or r16, r3, 0 -> xor r16, r3, 0
      - 0x0308 or r28, r2, 0 -> xor r28, r2, 0
      - 0x0348 or r2, r27, 0 -> xor r2, r27, 0
      - 0x0374 or r29, r3, 0 -> xor r29, r3, 0
  - reason: >-
      The quotient's bit is still 0, so `or` and `xor` agree.
    mutants:
      - 0x0200 or r20, r20, r2 -> xor r20, r20, r2
      - 0x0238 or r20, r20, r2 -> xor r20, r20, r2
  - reason: >-
      The carry has the value here that leaves the result unchanged.
    mutants:
      - 0x0034 add r25, r25, 1 -> adc r25, r25, 1
      - 0x0120 add r15, r15, r4 -> adc r15, r15, r4
      - 0x024c sub r1, r23, r12 -> suc r1, r23, r12
      - 0x0294 add r1, r1, 1 -> adc r1, r1, 1
  - reason: >-
      The two conditions agree for every value that the register can have here.
    mutants:
      - 0x0038 qbne 0x28, r25, r24 -> qbgt 0x28, r25, r24
      - 0x0094 qbne 0x8c, r2, 0 -> qblt 0x8c, r2, 0
      - 0x00f8 qbeq 0x114, r7, 0 -> qbge 0x114, r7, 0
      - 0x0170 qbne 0x270, r11, 0 -> qblt 0x270, r11, 0
      - 0x0180 qbne 0x190, r2, 0 -> qblt 0x190, r2, 0
      - 0x0198 qbeq 0x184, r2, 0 -> qbge 0x184, r2, 0
      - 0x01a8 qbeq 0x1b8, r2, 0 -> qbge 0x1b8, r2, 0
      - 0x01c0 qbne 0x1ac, r2, 0 -> qblt 0x1ac, r2, 0
      - 0x020c qbne 0x1f8, r2, 0 -> qblt 0x1f8, r2, 0
      - 0x0244 qbne 0x230, r2, 0 -> qblt 0x230, r2, 0
      - 0x0254 qbeq 0x278, r13, 0 -> qbge 0x278, r13, 0
      - 0x025c qbeq 0x280, r13, r1 -> qble 0x280, r13, r1
      - 0x02b4 qbeq 0xb0, r7, 0 -> qbge 0xb0, r7, 0
      - 0x02e4 qbne 0x2bc, r17, r21 -> qbgt 0x2bc, r17, r21
      - 0x02f0 qbne 0x108, r25, r24 -> qbgt 0x108, r25, r24
      - 0x0368 qbeq 0x3b0, r1, 0 -> qbge 0x3b0, r1, 0
      - 0x0388 qbne 0x3b0, r1, 0 -> qblt 0x3b0, r1, 0
  - reason: >-
      The register or the word already has this value.
    mutants:
      - 0x0060 sbco &r1, 4, 4, 4 -> sbco &r1, 4, 4, 5
      - 0x0060 sbco &r1, 4, 4, 4 -> sbco &r1, 4, 4, 8
      - 0x0214 ldi r1, 500 -> nop
      - 0x0228 ldi r2.w0, 0 -> nop
      - 0x0290 lbbo &r1, r15, 8, 4 -> lbbo &r1, r15, 8, 3
      - 0x0290 lbbo &r1, r15, 8, 4 -> nop
      - 0x0290 lbbo &r1, r15, 8, 4 -> sbbo &r1, r15, 8, 4
      - 0x02dc qbgt 0x2cc, r1, r17 -> qbgt 0x2c8, r1, r17
      - 0x031c qbgt 0x30c, r1, r0.w2 -> qbgt 0x308, r1, r0.w2
      - 0x03a0 sbco &r1, 19, r2, 2 -> sbco &r1, 19, r2, 3
      - 0x03a0 sbco &r1, 19, r2, 2 -> sbco &r1, 19, r2, 4
  - reason: >-
      The extra bytes go to a register that is written before it is next read.
    mutants:
      - 0x0044 lbbo &r1, r1, 0, 4 -> lbbo &r1, r1, 0, 5
      - 0x0044 lbbo &r1, r1, 0, 4 -> lbbo &r1, r1, 0, 8
      - 0x0058 lbco &r1, 4, 4, 4 -> lbco &r1, 4, 4, 5
      - 0x0058 lbco &r1, 4, 4, 4 -> lbco &r1, 4, 4, 8
      - 0x00a0 lbbo &r2, r4, 0, 4 -> lbbo &r2, r4, 0, 5
      - 0x00a0 lbbo &r2, r4, 0, 4 -> lbbo &r2, r4, 0, 8
      - 0x00b0 lbbo &r1, r4, 12, 4 -> lbbo &r1, r4, 12, 5
      - 0x00b0 lbbo &r1, r4, 12, 4 -> lbbo &r1, r4, 12, 8
      - 0x00d4 lbbo &r1, r4, 16, 4 -> lbbo &r1, r4, 16, 5
      - 0x00d4 lbbo &r1, r4, 16, 4 -> lbbo &r1, r4, 16, 8
      - 0x00ec lbbo &r6, r4, 24, 8 -> lbbo &r6, r4, 24, 16
      - 0x00ec lbbo &r6, r4, 24, 8 -> lbbo &r6, r4, 24, 9
      - 0x00f0 lbbo &r21, r26, 4, 16 -> lbbo &r21, r26, 4, 17
      - 0x0280 lbbo &r1, r15, 8, 4 -> lbbo &r1, r15, 8, 5
      - 0x0280 lbbo &r1, r15, 8, 4 -> lbbo &r1, r15, 8, 8
      - 0x0290 lbbo &r1, r15, 8, 4 -> lbbo &r1, r15, 8, 5
      - 0x0290 lbbo &r1, r15, 8, 4 -> lbbo &r1, r15, 8, 8
      - 0x02a4 lbbo &r1, r4, 12, 4 -> lbbo &r1, r4, 12, 5
      - 0x02a4 lbbo &r1, r4, 12, 4 -> lbbo &r1, r4, 12, 8
      - 0x02d0 lbbo &r1, r4, 16, 4 -> lbbo &r1, r4, 16, 5
      - 0x02d0 lbbo &r1, r4, 16, 4 -> lbbo &r1, r4, 16, 8
      - 0x0380 lbbo &r1, r2, 0, 1 -> lbbo &r1, r2, 0, 2
      - 0x03a4 lbbo &r1, r26, 172, 4 -> lbbo &r1, r26, 172, 5
      - 0x03a4 lbbo &r1, r26, 172, 4 -> lbbo &r1, r26, 172, 8
  - reason: >-
      The omitted byte is the same in the register and in memory.
    mutants:
      - 0x0058 lbco &r1, 4, 4, 4 -> lbco &r1, 4, 4, 3
      - 0x0060 sbco &r1, 4, 4, 4 -> sbco &r1, 4, 4, 3
      - 0x00f0 lbbo &r21, r26, 4, 16 -> lbbo &r21, r26, 4, 15
      - 0x0110 lbbo &r6, r26, r1, 4 -> lbbo &r6, r26, r1, 3
      - 0x0288 sbbo &r1, r15, 8, 4 -> sbbo &r1, r15, 8, 3
      - 0x0394 sbco &r1, 19, r2, 2 -> sbco &r1, 19, r2, 1
      - 0x03a0 sbco &r1, 19, r2, 2 -> sbco &r1, 19, r2, 1
  - reason: >-
      The extra bytes go to a word that is written next, or to a slot beyond the schedule's length.
    mutants:
      - 0x0020 sbbo &r21, r26, 4, 16 -> sbbo &r21, r26, 4, 17
      - 0x0020 sbbo &r21, r26, 4, 16 -> sbbo &r21, r26, 4, 32
      - 0x0030 sbbo &r25, r26, r1, 4 -> sbbo &r25, r26, r1, 5
      - 0x0030 sbbo &r25, r26, r1, 4 -> sbbo &r25, r26, r1, 8
      - 0x0038 qbne 0x28, r25, r24 -> qbge 0x28, r25, r24
      - 0x004c sbbo &r1, r26, 160, 4 -> sbbo &r1, r26, 160, 5
      - 0x004c sbbo &r1, r26, 160, 4 -> sbbo &r1, r26, 160, 8
      - 0x00a4 sbbo &r1, r4, 4, 4 -> sbbo &r1, r4, 4, 5
      - 0x00a4 sbbo &r1, r4, 4, 4 -> sbbo &r1, r4, 4, 8
      - 0x0288 sbbo &r1, r15, 8, 4 -> sbbo &r1, r15, 8, 5
      - 0x0288 sbbo &r1, r15, 8, 4 -> sbbo &r1, r15, 8, 8
      - 0x0394 sbco &r1, 19, r2, 2 -> sbco &r1, 19, r2, 3
      - 0x0394 sbco &r1, 19, r2, 2 -> sbco &r1, 19, r2, 4
  - reason: >-
      The bytes concerned are reserved, or are status flags of the timer that nothing reads.
    mutants:
      - 0x0070 sbco &r5, 26, 64, 4 -> sbco &r5, 26, 64, 3
      - 0x0070 sbco &r5, 26, 64, 4 -> sbco &r5, 26, 64, 5
      - 0x0070 sbco &r5, 26, 64, 4 -> sbco &r5, 26, 64, 8
      - 0x0074 sbco &r5, 26, 8, 4 -> sbco &r5, 26, 7, 4
      - 0x0074 sbco &r5, 26, 8, 4 -> sbco &r5, 26, 8, 3
      - 0x007c sbco &r1, 26, 0, 4 -> sbco &r1, 26, 0, 3
      - 0x007c sbco &r1, 26, 0, 4 -> sbco &r1, 26, 0, 5
      - 0x007c sbco &r1, 26, 0, 4 -> sbco &r1, 26, 0, 8
  - reason: >-
      Compensation that is left in COMPEN has no effect, because GLOBAL_CFG sets its increment to the normal
      one.
    mutants:
      - 0x0074 sbco &r5, 26, 8, 4 -> nop
  - reason: >-
      Only the timer's initial count changes, and times are only ever subtracted.
    mutants:
      - 0x0074 sbco &r5, 26, 8, 4 -> sbco &r5, 26, 0, 4
      - 0x0074 sbco &r5, 26, 8, 4 -> sbco &r5, 26, 8, 5
      - 0x0074 sbco &r5, 26, 8, 4 -> sbco &r5, 26, 8, 8
      - 0x0074 sbco &r5, 26, 8, 4 -> sbco &r5, 26, 9, 4
  - reason: >-
      HEARTBEAT starts from another value, or a ping adds 2 to it. The host checks only that it changes.
    mutants:
      - 0x00a8 sbbo &r2, r4, 8, 4 -> sbbo &r2, r4, 8, 5
      - 0x02a8 add r1, r1, 1 -> add r1, r1, 2
      - 0x02a8 add r1, r1, 1 -> adc r1, r1, 1
  - reason: >-
      The jump skips a load of the value that the register has, or one of two increments of HEARTBEAT.
    mutants:
      - 0x02b4 qbeq 0xb0, r7, 0 -> qbeq 0xb4, r7, 0
      - 0x02b4 qbeq 0xb0, r7, 0 -> qbeq 0xb8, r7, 0
  - reason: >-
      The request is served through the idle loop, under 0.2 µs later.
    mutants:
      - 0x02d4 qbne 0xe8, r1, r5 -> qbne 0xe0, r1, r5
      - 0x02d4 qbne 0xe8, r1, r5 -> qbne 0xe4, r1, r5
  - reason: >-
      An idle heartbeat may come early, once after the start and once after each ping.
    mutants:
      - 0x00bc lbco &r3, 26, 12, 4 -> nop
      - 0x00bc lbco &r3, 26, 12, 4 -> lbco &r3, 26, 12, 3
  - reason: >-
      The idle heartbeat's period changes by less than its tolerance of 1%.
    mutants:
      - 0x00c4 or r16, r3, 0 -> or r16, r3, 1
      - 0x00c8 ldi r17.w2, 152 -> ldi r17.w2, 151
      - 0x00c8 ldi r17.w2, 152 -> ldi r17.w2, 153
      - 0x00cc ldi r17.w0, 38528 -> nop
      - 0x00cc ldi r17.w0, 38528 -> ldi r17.w0, 0
      - 0x00cc ldi r17.w0, 38528 -> ldi r17.w0, 38527
      - 0x00cc ldi r17.w0, 38528 -> ldi r17.w0, 38529
      - 0x00dc sub r1, r3, r16 -> suc r1, r3, r16
      - 0x00e0 qbgt 0xd0, r1, r17 -> qbge 0xd0, r1, r17
      - 0x00e0 qbgt 0xd0, r1, r17 -> qbgt 0xc8, r1, r17
      - 0x00e0 qbgt 0xd0, r1, r17 -> qbgt 0xcc, r1, r17
  - reason: >-
      The trigger still lasts 10 to 100 µs.
    mutants:
      - 0x014c lbco &r3, 26, 12, 4 -> nop
      - 0x0150 or r16, r3, 0 -> or r16, r3, 1
      - 0x0154 ldi r17, 12000 -> ldi r17, 11999
      - 0x0154 ldi r17, 12000 -> ldi r17, 12001
      - 0x0154 ldi r17, 12000 -> ldi r17, 24000
      - 0x015c sub r1, r3, r16 -> suc r1, r3, r16
      - 0x0160 qbgt 0x158, r1, r17 -> qbge 0x158, r1, r17
      - 0x0160 qbgt 0x158, r1, r17 -> qbgt 0x154, r1, r17
  - reason: >-
      A time or a rounding threshold moves by at most one poll of the timer, under 0.2 µs. Records are in
      microseconds.
    mutants:
      - 0x0064 ldi r0.w2, 5000 -> ldi r0.w2, 4999
      - 0x0064 ldi r0.w2, 5000 -> ldi r0.w2, 5001
      - 0x0104 or r18, r3, 0 -> or r18, r3, 1
      - 0x012c lbco &r3, 26, 12, 4 -> nop
      - 0x0130 or r14, r3, 0 -> or r14, r3, 1
      - 0x0168 lbco &r3, 26, 12, 4 -> nop
      - 0x016c or r14, r3, 0 -> or r14, r3, 1
      - 0x0174 or r17, r22, 0 -> or r17, r22, 1
      - 0x0184 sub r1, r3, r14 -> suc r1, r3, r14
      - 0x0188 qbgt 0x178, r1, r17 -> qbge 0x178, r1, r17
      - 0x0188 qbgt 0x178, r1, r17 -> qbgt 0x170, r1, r17
      - 0x0188 qbgt 0x178, r1, r17 -> qbgt 0x174, r1, r17
      - 0x019c or r19, r20, 0 -> or r19, r20, 1
      - 0x01ac sub r1, r3, r14 -> suc r1, r3, r14
      - 0x01b0 qbgt 0x1a0, r1, r17 -> qbge 0x1a0, r1, r17
      - 0x01c4 or r3, r20, 0 -> or r3, r20, 1
      - 0x01c8 sub r1, r3, r19 -> suc r1, r3, r19
      - 0x01cc ldi r2, 50000 -> ldi r2, 49999
      - 0x01cc ldi r2, 50000 -> ldi r2, 50001
      - 0x01d0 qbgt 0x184, r1, r2 -> qbge 0x184, r1, r2
      - 0x01d4 sub r12, r19, r14 -> suc r12, r19, r14
      - 0x01d8 sub r13, r3, r19 -> suc r13, r3, r19
      - 0x01dc ldi r1, 500 -> ldi r1, 499
      - 0x01dc ldi r1, 500 -> ldi r1, 501
      - 0x01e0 add r12, r12, r1 -> adc r12, r12, r1
      - 0x01e8 ldi r1.w0, 0 -> ldi r1.w0, 1
      - 0x01f8 qbgt 0x204, r12, r1 -> qbge 0x204, r12, r1
      - 0x01fc sub r12, r12, r1 -> suc r12, r12, r1
      - 0x0214 ldi r1, 500 -> ldi r1, 499
      - 0x0214 ldi r1, 500 -> ldi r1, 501
      - 0x0218 add r13, r13, r1 -> adc r13, r13, r1
      - 0x0220 ldi r1.w0, 0 -> ldi r1.w0, 1
      - 0x0230 qbgt 0x23c, r13, r1 -> qbge 0x23c, r13, r1
      - 0x0234 sub r13, r13, r1 -> suc r13, r13, r1
      - 0x02b8 ldi r17, 0 -> ldi r17, 1
      - 0x02c4 add r17, r17, r1 -> adc r17, r17, r1
      - 0x02d8 sub r1, r3, r18 -> suc r1, r3, r18
      - 0x02dc qbgt 0x2cc, r1, r17 -> qbge 0x2cc, r1, r17
      - 0x02fc or r20, r3, 0 -> or r20, r3, 1
      - 0x0300 ldi r13, 0 -> ldi r13, 1
      - 0x0304 or r16, r3, 0 -> or r16, r3, 1
      - 0x0314 sub r1, r3, r16 -> suc r1, r3, r16
      - 0x031c qbgt 0x30c, r1, r0.w2 -> qbge 0x30c, r1, r0.w2
      - 0x0320 sub r1, r16, r20 -> suc r1, r16, r20
      - 0x0324 sub r1, r1, r13 -> suc r1, r1, r13
      - 0x0328 ldi r28, 11000 -> ldi r28, 10999
      - 0x0328 ldi r28, 11000 -> ldi r28, 11001
      - 0x032c qblt 0x34c, r1, r28 -> qble 0x34c, r1, r28
      - 0x0330 add r20, r20, r13 -> adc r20, r20, r13
      - 0x033c add r13, r13, r1 -> adc r13, r13, r1
      - 0x0340 sub r1, r3, r14 -> suc r1, r3, r14
      - 0x0344 qbgt 0x304, r1, r17 -> qbge 0x304, r1, r17
  - reason: >-
      Before the trigger only the stable level is used, and the filter finds it from any first sample.
    mutants:
      - 0x0128 and r2, r31, r9 -> nop
      - 0x0128 and r2, r31, r9 -> or r2, r31, r9
      - 0x0128 and r2, r31, r9 -> xor r2, r31, r9
      - 0x0128 and r2, r31, r9 -> not r2, r31
      - 0x0140 jal r0.w0, 0x2fc -> jal r0.w0, 0x300
  - reason: >-
      The timeout for a stable level before the trigger changes by under 2%.
    mutants:
      - 0x0138 ldi r17.w0, 3392 -> ldi r17.w0, 0
      - 0x0138 ldi r17.w0, 3392 -> ldi r17.w0, 3391
      - 0x0138 ldi r17.w0, 3392 -> ldi r17.w0, 3393
      - 0x0138 ldi r17.w0, 3392 -> ldi r17.w0, 6784
  - reason: >-
      The jump reaches the same wait loop with the same timeout, at most one poll or one glitch later.
    mutants:
      - 0x0198 qbeq 0x184, r2, 0 -> qbeq 0x17c, r2, 0
      - 0x0198 qbeq 0x184, r2, 0 -> qbeq 0x180, r2, 0
      - 0x0198 qbeq 0x184, r2, 0 -> qbeq 0x188, r2, 0
      - 0x01b4 jmp 0x1d4 -> jmp 0x1cc
      - 0x01b4 jmp 0x1d4 -> jmp 0x1d0
      - 0x01c0 qbne 0x1ac, r2, 0 -> qbne 0x1a4, r2, 0
      - 0x01c0 qbne 0x1ac, r2, 0 -> qbne 0x1a8, r2, 0
      - 0x01c0 qbne 0x1ac, r2, 0 -> qbne 0x1b0, r2, 0
      - 0x01d0 qbgt 0x184, r1, r2 -> qbgt 0x17c, r1, r2
      - 0x01d0 qbgt 0x184, r1, r2 -> qbgt 0x180, r1, r2
      - 0x01d0 qbgt 0x184, r1, r2 -> qbgt 0x188, r1, r2
      - 0x0338 qbne 0x340, r28, r27 -> qbne 0x344, r28, r27
  - reason: >-
      SEEN and STOPS start from other values. SEEN is overwritten at the first poll, and the host checks only
      that STOPS changes.
    mutants:
      - 0x0054 sbbo &r1, r26, 164, 8 -> sbbo &r1, r26, 164, 7
      - 0x0054 sbbo &r1, r26, 164, 8 -> sbbo &r1, r26, 164, 9
      - 0x0054 sbbo &r1, r26, 164, 8 -> sbbo &r1, r26, 164, 16
  - reason: >-
      The failsafe's timeout of 500 ms changes by under 0.1 ms.
    mutants:
      - 0x035c ldi r2.w2, 7629 -> ldi r2.w2, 7628
      - 0x035c ldi r2.w2, 7629 -> ldi r2.w2, 7630
      - 0x0360 ldi r2.w0, 25856 -> nop
      - 0x0360 ldi r2.w0, 25856 -> ldi r2.w0, 0
      - 0x0360 ldi r2.w0, 25856 -> ldi r2.w0, 25855
      - 0x0360 ldi r2.w0, 25856 -> ldi r2.w0, 25857
      - 0x0360 ldi r2.w0, 25856 -> ldi r2.w0, 51712
      - 0x0364 add r29, r3, r2 -> adc r29, r3, r2
      - 0x036c sub r1, r3, r29 -> suc r1, r3, r29
      - 0x0374 or r29, r3, 0 -> or r29, r3, 1
  - reason: >-
      The difference is between -0.5 s and 40 ms, so its bits 30 and 31 are equal.
    mutants:
      - 0x0370 qbbs 0x3b0, r1, 31 -> qbbs 0x3b0, r1, 30
      - 0x0370 qbbs 0x3b0, r1, 31 -> qbbs 0x3b0, r1, 62
  - reason: >-
      Linux leaves IDLEST at 0 or 3, so either of its bits tells them apart.
    mutants:
      - 0x0384 and r1, r1, 3 -> and r1, r1, 2
      - 0x0384 and r1, r1, 3 -> and r1, r1, 6
  - reason: >-
      The value is only compared with 0, and is still nonzero.
    mutants:
      - 0x013c or r27, r9, 0 -> or r27, r9, 1
      - 0x013c or r27, r9, 0 -> not r27, r9
  - reason: >-
      The failsafe is polled under 0.1 ms sooner or 1 ns later. The slots are unchanged.
    mutants:
      - 0x02bc ldi r1.w2, 457 -> ldi r1.w2, 456
      - 0x02c0 ldi r1.w0, 50048 -> nop
      - 0x02c0 ldi r1.w0, 50048 -> ldi r1.w0, 0
      - 0x02c0 ldi r1.w0, 50048 -> ldi r1.w0, 50047
      - 0x02c0 ldi r1.w0, 50048 -> ldi r1.w0, 50049
