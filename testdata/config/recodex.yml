---
# Every key that the ReCodEx broker reads, none of them at its default.
queue_manager: multi
logger:
  file: /var/log/grader/dispatch
  level: warn
  max-size: 2000000
  rotations: 7
monitor:
  address: 192.0.2.7
  port: 7000
notifier:
  address: "https://grader.example:8443/v1/reports/"
  port: 4443
  username: courier
  password: "a:b@c #d"
workers:
  address: 192.0.2.1
  port: 5001
  ping_interval: 250
  max_liveness: 9
  max_request_failures: 2
clients:
  address: localhost
  port: 5002
...
