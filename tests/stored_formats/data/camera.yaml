duration: 1
controller: thesis
world: {walls: [{from: [-9, 0.9], to: [9, 0.9]}]}
car: {camera: {size: [32, 32]}}
vary: {car.heading: {min: -20, max: 20}}
