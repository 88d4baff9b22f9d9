# Three teams on four GPU nodes, with lending, a weekly reservation and cloud overflow. docs/tutorial.md walks through it.

nodes:
  gpu-[1-4]:
    resources: {cpu: 64, memory: 512GiB, gpu: 8}
    attributes: {gpu.model: A100}

# The teams are promised 24 of the 32 GPUs. The other 8 are the shared pool.
projects:
  vision:
    private: {cpu: 64, memory: 512GiB, gpu: 8}
    lend: true # preemptible jobs may use what the team leaves idle
    members: [alice]
  speech:
    private: {cpu: 64, memory: 512GiB, gpu: 8}
    lend: true
    members: [bob]
  robotics:
    private: {cpu: 64, memory: 512GiB, gpu: 8}
    members: [carol]

queues:
  default:
    default_time_limit: 4h # a job with no limit could never use the reserved node
    max_time_limit: 2d
    default_resources_per_gpu: {cpu: 8, memory: 64GiB}
  overflow:
    cloud: true # only this queue's jobs rent machines
    max_time_limit: 4h
    default_resources_per_gpu: {cpu: 8, memory: 64GiB}

reservations:
  course:
    nodes: gpu-4
    start: 2035-01-01 09:00 # a Monday; put your first one here
    duration: 3h
    repeat: {every: week, zone: Europe/Paris}
    projects: [robotics]

# The `local` driver rents no machine: each instance is an agent on the server's own. The price is make-believe.
providers:
  rented:
    driver: local
    max_instances: 2
    monthly_budget: 500
    idle_timeout: 30s
    types:
      a100:
        resources: {cpu: 32, memory: 256GiB, gpu: 4}
        attributes: {gpu.model: A100}
        price: 12
