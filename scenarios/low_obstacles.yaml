# A box below the sonars' beams, and then a curtain. Only the camera's perception detects the box in time.
duration: 40
world:
  boxes: [{at: [0, 1], size: [0.4, 0.3], height: 0.03}]
  walls: [{from: [-0.6, 2.2], to: [0.4, 2.2], material: soft}]
car:
  camera: {perception: true}
goal: {distance: 3}
