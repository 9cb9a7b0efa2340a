# Four phones for each laptop. The study scales these five hosts up to 1,000 clients.
environment:
  job_name: uneven_devices
  local:

layers:
  - name: cloud
    services:
      - name: Server
  - name: edge
    services:
      - name: Phone
        quantity: 4
        device:
          speed: {lognormal: {median: 0.1, sigma: 0.8}, max: 1}
          dropout: 0.05
          availability:
            online: {exponential: 3600}
            offline: {exponential: 3600}
          busy_watts: 4
          idle_watts: 0.3
      - name: Laptop
        device: {speed: 0.5, busy_watts: 30, idle_watts: 5}
