duration: 2
world: {walls: [{from: [-1, 0.6], to: [1, 0.6]}]}
controller: {use: controller.py:Cruise, params: {gap: 0.4}}
