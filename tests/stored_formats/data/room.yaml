image: room.png
resolution: 0.1
origin: [-3, -2, 0]
