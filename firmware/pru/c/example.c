// Measures one HC-SR04 every 60 ms, and stores its range in millimetres.

#include <pru.h>

#define TRIGGER (1u << 14)  // P8_12
#define ECHO (1u << 14)     // P8_16
#define PERIOD_NS 60000000u
#define TIMEOUT_NS 30000000u
#define NS_PER_MILLIMETRE 5822u  // of range, at 20 degrees Celsius
#define NO_ECHO 0xffffu

volatile uint32_t range_mm;

// Returns false if the echo pin doesn't reach `level` within TIMEOUT_NS of `start_ns`.
static bool wait_for_echo(uint32_t level, uint32_t start_ns)
{
    while ((__R31 & ECHO) != level)
        if (IEP_COUNT - start_ns > TIMEOUT_NS)
            return false;
    return true;
}

static uint32_t measure_range(uint32_t start_ns)
{
    bool is_busy = __R31 & ECHO;  // the sensor then ignores the trigger
    __R30 |= TRIGGER;
    delay_us(12);
    __R30 &= ~TRIGGER;
    if (is_busy || !wait_for_echo(ECHO, start_ns))
        return NO_ECHO;
    uint32_t rise_ns = IEP_COUNT;
    if (!wait_for_echo(0, start_ns))
        return NO_ECHO;
    return (IEP_COUNT - rise_ns) / NS_PER_MILLIMETRE;
}

int main(void)
{
    __R30 &= ~TRIGGER;
    start_iep_timer();
    for (uint32_t start_ns = IEP_COUNT;; start_ns += PERIOD_NS) {
        range_mm = measure_range(start_ns);
        while (IEP_COUNT - start_ns < PERIOD_NS)
            ;
    }
}
