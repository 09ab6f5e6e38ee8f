data: walks.csv
sensors: [ax, ay]
target: {number: range}
window: 8
stride: 4
group: person
