# Watch a cluster grow from nothing and shrink again. The `local` driver rents no machine: each instance is
# an agent on the server's own machine, which runs jobs as the server's account. The prices are make-believe.
#
#   tenure apply examples/cloud.yaml
#   tenure submit --cpu 1 --array 1-8 -- sleep 20
#   watch tenure provider here

providers:
  here:
    driver: local
    max_instances: 3
    monthly_budget: 25
    idle_timeout: 10s
    types:
      small:
        resources: {cpu: 2, memory: 2GiB}
        price: 0.048
      large:
        resources: {cpu: 8, memory: 8GiB}
        price: 0.192

queues:
  default:
    cloud: true # without this, a queue's jobs rent nothing

projects:
  default: {}
