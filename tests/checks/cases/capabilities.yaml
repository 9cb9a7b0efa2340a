a link rule on Slurm:
  layers: &slurm {"  scalewayinstances:\n    ipv6: true": "  slurm:", "environment: scalewayinstances": "environment: slurm"}
  files: {network.yaml: "networks: [«{src: cloud, dst: edge, delay: 5ms}¦»]"}
  gives: error[no-shaping] needs root
a task that becomes root on Slurm:
  layers: *slurm
  tasks: "- {command: uptime, become: «true¦false»}"
  gives: warning[no-root] a Slurm job runs as you
Docker on Slurm:
  layers: *slurm
  tasks: "- command: «docker¦apptainer» run image"
  gives: warning[no-docker] Apptainer
another provider dials a Slurm node:
  layers: *slurm
  files:
    workflow.yaml: "- {hosts: «cloud¦edge», depends_on: {service_selector: edge, prefix: n}, launch: {command: 'nc {{ n.url }}:80'}}"
  gives: warning[unreachable] seldom admit connections
a Slurm node dials a port that Grid'5000 keeps closed:
  layers: *slurm
  tasks: "- command: nc {{ server.url6 }}:«9093¦9092» {{ _self.folder }}"
  gives: "warning[closed-port] ports: [9093]"
an option of sbatch that e2cfl sets:
  layers: {"  scalewayinstances:": "  slurm: {options: [--«time=5¦exclusive»]}\n  scalewayinstances:"}
  gives: error[bad-value] set `walltime`
