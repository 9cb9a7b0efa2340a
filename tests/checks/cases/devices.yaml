a speed above 1:
  layers: {"quantity: 2": "quantity: 2\n        device: {speed: «2¦0.5»}"}
  files: &files
    pyproject.toml: |
      project = {name = "app", dependencies = ["flwr>=1.25"]}
      tool.flwr.app.components = {serverapp = "a:server", clientapp = "a:client"}
    workflow.yaml: "- {hosts: cloud, flower: {clients: edge}}"
    phones.csv: "client,start,end\na,0,10\n"
  gives: warning[too-fast] only be simulated
speeds with no upper end:
  layers: {"quantity: 2": "quantity: 2\n        device: {speed: {lognormal: {median: 0.2, sigma: 1}«¦, max: 1»}}"}
  files: *files
  gives: "warning[too-fast] max: 1"
a speed of nothing:
  layers: {"quantity: 2": "quantity: 2\n        device: {speed: {uniform: [«0¦0.1», 1]}}"}
  files: *files
  gives: error[bad-value] can be 0
a dropout in percent:
  layers: {"quantity: 2": "quantity: 2\n        device: {dropout: «10%¦0.1»}"}
  files: *files
  gives: error[bad-value] 0.1 for 10%
a dropout of ten:
  layers: {"quantity: 2": "quantity: 2\n        device: {dropout: «10¦0.1»}"}
  files: *files
  gives: error[bad-value] 0.1 for 10%
a range with no name:
  layers: {"quantity: 2": "quantity: 2\n        device: {speed: «[0.1, 1]¦{choice: [0.1, 1]}»}"}
  files: *files
  gives: "error[bad-value] {uniform: [0.1, 1]}"
a misspelt key of a device:
  layers: {"quantity: 2": "quantity: 2\n        device: {«dropuot¦dropout»: 0.1}"}
  files: *files
  gives: error[unknown-key] dropout
periods named as switches:
  layers: {"quantity: 2": "quantity: 2\n        device: {availability: «{on: 5, off: 5}¦{online: 5, offline: 5}»}"}
  files: *files
  gives: error[bad-value] `online` and `offline`
a trace that is not there:
  layers: {"quantity: 2": "quantity: 2\n        device: {availability: {trace: phone«¦s».csv}}"}
  files: *files
  gives: error[missing-path] phone.csv
a device's variable that nothing sets:
  layers: {"quantity: 2": "quantity: 2\n        device: {speed: '{{ env_speed«¦ | default(1)» }}'}"}
  files: *files
  gives: warning[undefined-variable] env_speed
a device that runs no client:
  layers: {"- name: Server": "- name: Server\n        «device: {speed: 0.5}¦»"}
  files: *files
  gives: warning[unused-key] runs no client
lost replies with no keys:
  layers: {"quantity: 2": "quantity: 2\n        device: {dropout: 0.1}"}
  files:
    <<: *files
    workflow.yaml: "- {hosts: cloud, flower: {clients: edge, insecure: «true¦false»}}"
  gives: "warning[bad-value] insecure: true"
  at: device
