# Ordinary Ansible tasks, here for the data set.
- hosts: all
  gather_facts: false
  prepare:
    - name: Install Fashion-MNIST if it is missing
      shell: dpkg -s dataset-fashion-mnist >/dev/null 2>&1 || { apt-get update -q && apt-get install -qy dataset-fashion-mnist; }
      environment:
        DEBIAN_FRONTEND: noninteractive
        LC_ALL: C
      # A machine that has just booted may be running apt itself.
      register: apt_get
      until: "'Could not get lock' not in apt_get.stderr"
      retries: 60
- hosts: cloud.server.*
  flower:
    clients: edge.client.*
    run_config:
      num-server-rounds: "{{ env_rounds | default(3) }}"
    outputs: [final_model.pt]
