"""The supported units of a compass log."""

from hal.signals import COUNTS_PER_GAUSS

QMC5883P_UNITS = {
    f"qmc5883p-{full_scale}g": COUNTS_PER_GAUSS / (30_000 / full_scale) for full_scale in (2, 8, 12, 30)
}
# A calibration is stored in HMC5883L counts at the default gain. The driver converts other chips' counts.
COUNTS_PER_UNIT = {
    "counts": 1.0,
    "gauss": float(COUNTS_PER_GAUSS),
    "milligauss": COUNTS_PER_GAUSS / 1000,
    "microtesla": COUNTS_PER_GAUSS / 100,
    "qmc-2g": COUNTS_PER_GAUSS / 12_000,  # the QMC5883L's counts, in each of its ranges
    "qmc-8g": COUNTS_PER_GAUSS / 3000,
    **QMC5883P_UNITS,
}
