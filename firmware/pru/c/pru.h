// The AM335x's PRU for C programs. Registers are named as in TI's Technical Reference Manual (SPRUH73).

#ifndef SONARBENCH_PRU_H
#define SONARBENCH_PRU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef PRU_CORE
#define PRU_CORE 0  // define it as 1 before this header in a program for PRU1
#endif

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define SHARED_RAM_ADDRESS 0x10000

// Pins: R30's bits are outputs. R31's bits 0 to 29 are inputs, and 30 and 31 are host interrupts 0 and 1.
extern volatile __regio_symbol unsigned int __R30;
extern volatile __regio_symbol unsigned int __R31;
#define R31_HOST_INTERRUPT(number) (1u << (30 + (number)))

// Delays. The argument must be a constant. GCC also provides __halt().
#define CYCLES_PER_US 200u
#define delay_cycles(cycle_count) __delay_cycles(cycle_count)
#define delay_us(duration_us) __delay_cycles((duration_us) * CYCLES_PER_US)

// CFG
#define CFG_SYSCFG REGISTER(0x26004)
#define CFG_GPCFG(core) REGISTER(0x26008 + 4 * (core))
#define CFG_SPP REGISTER(0x26034)
#define SYSCFG_STANDBY_INIT (1u << 4)

// Required before any access outside the PRU subsystem, such as to GPIO or DDR.
static inline void enable_ocp_port(void) { CFG_SYSCFG &= ~SYSCFG_STANDBY_INIT; }

// CTRL, of this core. CYCLE saturates after 21 s.
#define CTRL_REGISTER(offset) REGISTER(0x22000 + 0x2000 * PRU_CORE + (offset))
#define CTRL_CONTROL CTRL_REGISTER(0x00)
#define CTRL_CYCLE CTRL_REGISTER(0x0c)
#define CTRL_STALL CTRL_REGISTER(0x10)
#define CTRL_CTBIR(index) CTRL_REGISTER(0x20 + 4 * (index))
#define CTRL_CTPPR(index) CTRL_REGISTER(0x28 + 4 * (index))
#define CONTROL_COUNTER_ENABLE (1u << 3)

static inline void restart_cycle_counter(void)
{
    CTRL_CONTROL &= ~CONTROL_COUNTER_ENABLE;
    CTRL_CYCLE = 0;
    CTRL_CONTROL |= CONTROL_COUNTER_ENABLE;
}

// The IEP timer, which both cores share
#define IEP_GLOBAL_CFG REGISTER(0x2e000)
#define IEP_GLOBAL_STATUS REGISTER(0x2e004)
#define IEP_COMPEN REGISTER(0x2e008)
#define IEP_COUNT REGISTER(0x2e00c)
#define IEP_CMP_CFG REGISTER(0x2e040)
#define IEP_CMP_STATUS REGISTER(0x2e044)
#define IEP_CMP(index) REGISTER(0x2e048 + 4 * (index))

// IEP_COUNT then counts nanoseconds. It wraps every 4.29 s, so compare only differences.
static inline void start_iep_timer(void)
{
    IEP_CMP_CFG = 0;
    IEP_COMPEN = 0;
    IEP_GLOBAL_CFG = 0x551;  // enabled, with an increment of 5
}

// INTC
#define INTC_GER REGISTER(0x20010)
#define INTC_SISR REGISTER(0x20020)
#define INTC_SICR REGISTER(0x20024)
#define INTC_EISR REGISTER(0x20028)
#define INTC_EICR REGISTER(0x2002c)
#define INTC_HIEISR REGISTER(0x20034)
#define INTC_HIDISR REGISTER(0x20038)
#define INTC_SRSR(index) REGISTER(0x20200 + 4 * (index))
#define INTC_SECR(index) REGISTER(0x20280 + 4 * (index))
#define INTC_CMR(index) REGISTER(0x20400 + 4 * (index))
#define INTC_HMR(index) REGISTER(0x20800 + 4 * (index))

// `event` is from 16 to 31.
static inline void raise_event(uint32_t event) { __R31 = 0x20 | (event - 16); }
static inline void clear_event(uint32_t event) { INTC_SICR = event; }

// GPIO banks 0 to 3. A set bit of OE makes the pin an input.
#define GPIO_BASE(bank) \
    ((bank) == 0 ? 0x44e07000 : (bank) == 1 ? 0x4804c000 : (bank) == 2 ? 0x481ac000 : 0x481ae000)
#define GPIO_OE(bank) REGISTER(GPIO_BASE(bank) + 0x134)
#define GPIO_DATAIN(bank) REGISTER(GPIO_BASE(bank) + 0x138)
#define GPIO_DATAOUT(bank) REGISTER(GPIO_BASE(bank) + 0x13c)
#define GPIO_CLEARDATAOUT(bank) REGISTER(GPIO_BASE(bank) + 0x190)
#define GPIO_SETDATAOUT(bank) REGISTER(GPIO_BASE(bank) + 0x194)

// Every program gets an empty resource table. A variable with this attribute takes precedence over it.
#define RESOURCE_TABLE __attribute__((section(".resource_table"), used, aligned(8)))

struct resource_table_header {  // followed by the offset of each entry
    uint32_t version;           // 1
    uint32_t entry_count;
    uint32_t reserved[2];
};

// From runtime.c
void *memcpy(void *destination, const void *source, size_t length);
void *memmove(void *destination, const void *source, size_t length);
void *memset(void *destination, int value, size_t length);
int memcmp(const void *first, const void *second, size_t length);

#endif
