# Prepares data, then trains on several nodes.
workflow:
  name: grasp
  resources:
    default: {cpu: 2, memory: 4Gi}
    trainer:
      gpu: {{ gpus }}
  groups:
  - name: first
    tasks:
    - name: prepare
      image: python:3.12
      command: [python, /tmp/prepare.py, "{{output}}"]
      files:
      - path: /tmp/prepare.py
        localpath: prepare.py
  - name: training
    tasks:
    {% for rank in range(nodes) %}
    - name: node-{{ rank }}
      lead: {{ rank == 0 }}
      image: trainer:{{ tag }}
      resource: trainer
      inputs:
      - task: prepare
      command: [train, "{{input:0}}", "{{host:node-0}}"]
      environment:
        PEER: "{% raw %}{{host:node-{% endraw %}{{ nodes - 1 }}{% raw %}}}{% endraw %}"
    {% endfor %}

default-values:
  nodes: 2
  gpus: 4
  tag: latest
