# The adapter of the C program with the same name.
core: 0
sonars:
  front:
    trigger: P8_12
    echo: P8_16
    address: range_mm
    type: u32
    scale: 0.001
    no_echo: 0xffff
