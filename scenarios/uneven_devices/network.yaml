networks:
  - {src: cloud, dst: edge.phone, rate: 10mbit, delay: 40ms}
  - {src: edge.phone, dst: cloud, rate: 2mbit, delay: 40ms}
  - {src: cloud, dst: edge.laptop, rate: 50mbit, delay: 10ms, symmetric: true}
