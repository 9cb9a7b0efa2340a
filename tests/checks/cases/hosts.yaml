a misspelt service:
  files: {workflow.yaml: "- hosts: edge.«clinet¦Client».*"}
  gives: error[no-such-host] did you mean 'edge.client.*'
a misspelt service between wildcards:
  files: {workflow.yaml: "- hosts: '*.«sevrer¦server».*'"}
  gives: error[no-such-host] matches no host
a machine past the last:
  files: {workflow.yaml: "- hosts: edge.client.1.«3¦2»"}
  gives: error[no-such-host] matches no host
a machine past the last, after a wildcard:
  files: {workflow.yaml: "- hosts: edge.client.*.«7¦2»"}
  gives: error[no-such-host] matches no host
a slice past the last:
  files: {workflow.yaml: "- hosts: edge.client.*[«2:3¦0:1»]"}
  gives: error[no-such-host] matches no host
a broken regular expression:
  files: {workflow.yaml: "- hosts: ~(edge«¦)»"}
  gives: error[no-such-host] not a regular expression
an idle part of a union:
  files: {workflow.yaml: "- hosts: edge.*, «fog¦cloud».*"}
  gives: warning[no-such-host] 'fog.*' matches no host
a dependency on nothing:
  files:
    workflow.yaml: |
      - hosts: edge
        depends_on: {service_selector: «fog¦cloud».*, prefix: hub}
        launch: {command: "ping {{ hub.url6 }}"}
  gives: error[no-such-host] 'fog.*'
a host that a plugin may add:
  files:
    workflow.yaml: "- hosts: cloud.server.*.master.*"
    services/«Other¦Server».py: "raise SystemExit('master')"
  gives: warning[no-such-host] unless a plugin adds it
  at: master
addresses that cannot match:
  files: {workflow.yaml: "- {hosts: edge, depends_on: {service_selector: «cloud¦edge.*», prefix: me, grouping: address_match}}"}
  gives: error[no-such-host] has the address
a firewall rule for no service:
  layers: {"[Server]": "[«Sever¦server»]"}
  gives: error[no-such-service] did you mean 'Server'
a closed port:
  tasks: "- command: nc {{ server.url6 }}:«9093¦9092»"
  gives: "warning[closed-port] ports: [9093]"
IPv4 into Grid'5000:
  tasks: "- command: nc {{ server.«url¦url6» }}:9092"
  gives: warning[unreachable] only IPv6
no IPv6 to dial from:
  layers: {"    ipv6: true\nlayers": "    ipv6: «false¦true»\nlayers"}
  tasks: "- command: nc {{ server.url6 }}:9092"
  gives: warning[unreachable] gets no IPv6 address
  at: url6
a private network that needs Grid'5000:
  layers: {"    ipv6: true\nlayers": "    architecture: «private_network¦standalone»\nlayers"}
  gives: warning[unreachable] cannot reach cloud.server.1.1
  at: service_selector
Grid'5000 dials into a private network:
  layers: {"    ipv6: true\nlayers": "    architecture: «private_network¦standalone»\nlayers"}
  files: {workflow.yaml: "- {hosts: cloud, depends_on: {service_selector: edge, prefix: n}, launch: {command: 'nc {{ n.url }}:80'}}"}
  gives: warning[unreachable] private address
  at: n.url
a GPU with no driver:
  layers: {"quantity: 2": "commercial_type: L4-1-24G\n        image: ubuntu_noble«¦_gpu_os_13_nvidia»"}
  gives: warning[no-gpu-driver] no driver
the usage policy:
  layers: {"ipv6: true": "ipv6: true\n    reservation: 2099-03-24 «08:30¦10:00»:00"}
  gives: warning[usage-policy] 09:00
a rented machine with no deadline:
  layers: {"walltime: 1:00:00": "«job_name: a¦walltime: 1:00»"}
  gives: warning[no-deadline] would bill without end
  at: scalewayinstances
a testbed that is not supported:
  layers: {"layers:": "  «iotlab: {cluster: grenoble}¦»\nlayers:"}
  gives: warning[unsupported] 'iotlab'
monitoring that is not supported:
  layers: {"layers:": "monitoring: {type: «tig¦dstat»}\nlayers:"}
  gives: warning[unsupported] 'tig'
provenance:
  layers: {"layers:": "«provenance: {provider: g5k, cluster: gros}¦»\nlayers:"}
  gives: warning[unsupported] 'provenance'
kwollect with no host to read:
  layers: {"layers:": "kwollect: {}\nlayers:", "- name: Server": "- {name: Server«, environment: scalewayinstances¦», roles: [k_monitor]}", "[Server]": "[Other]", "  - name: edge": "      - name: Other\n  - name: edge"}
  gives: warning[unsupported] none of its hosts
  at: "kwollect:"
kwollect with a step and a start:
  layers: {"layers:": "kwollect: {«step: launch, ¦»start: prepare}\nlayers:"}
  gives: error[bad-value] keep one or the other
kwollect with an end alone:
  layers: {"layers:": "kwollect: {«¦start: prepare, »end: launch}\nlayers:"}
  gives: error[bad-value] needs a 'start'
